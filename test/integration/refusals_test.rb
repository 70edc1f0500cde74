# frozen_string_literal: true

require_relative "support/safety_test"

# A Ruby whose code memattach cannot use is refused with the true cause.
class RefusalsTest < SafetyTest
  PT_GNU_EH_FRAME = [0x6474e550].pack("V").freeze
  BREAKPOINT = "\xcc".b * 7

  def test_a_library_without_an_index_of_its_functions
    library = libruby_of(start_target("idle.rb"))
    copy = File.binread(library.path).sub(PT_GNU_EH_FRAME, "\0\0\0\0")
    soname = `objdump -p #{library.path}`[/SONAME\s+(\S+)/, 1]
    File.binwrite("#{scratch}/#{soname}", copy)
    target = start_target("idle.rb", env: { "LD_LIBRARY_PATH" => scratch })
    assert_refuses target, /not supported: it has no \.eh_frame_hdr.*--eh-frame-hdr.*unchanged/
  end

  def test_code_that_another_tool_has_changed
    target = start_target("idle.rb")
    frees = memattach("check", "-p", target.pid).first.scan(/(0x\h+) +jump +free/).flatten
    stop(target)
    File.open("/proc/#{target.pid}/mem", "r+b") do |memory|
      frees.each { memory.pwrite(BREAKPOINT, libruby_of(target).start + _1.hex) }
    end
    assert_refuses target, /frees its objects.*differs from its file at #{frees.min_by(&:hex)}, /
  end

  private

  Library = Struct.new(:start, :path)

  def libruby_of(target)
    line = File.foreach("/proc/#{target.pid}/maps").find { _1.include?("/libruby") }
    not_applicable "the system's Ruby has no shared library" unless line
    Library.new(line.hex, line.split.last)
  end
end
