# frozen_string_literal: true

require_relative "support/native_case"
require_relative "support/tmux"

class LiveViewNativeTest < NativeCase
  def test_n_switches_between_objects_and_blocks_from_malloc
    target = leaker
    terminal = own(Tmux.new(scratch, width: 120))
    terminal.type("#{MEMATTACH} -p #{target.pid} --native --sort bytes --stack-rate 1")
    terminal.await(/n malloc/)
    target.evaluate("def spill = 300.times { Leaker.leak(1 << 20) }; spill")
    terminal.await(/; malloc 300\.\d MiB/)
    terminal.press("n")
    assert terminal.await(/Malloc live 300\..*^>[^\n]* 300 +300\.0 MiB [^\n]*leaker.so!leak /m)
    terminal.press("Enter")
    assert terminal.await(/^100%: 300 allocated, 300 live \(300\.0 MiB\).*#spill/m)
    terminal.press("Left", "n")
    assert terminal.await(%r{Objects/s.*Class +Site.*n malloc}m)
  end
end
