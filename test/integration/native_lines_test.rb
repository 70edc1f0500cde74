# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/marks"

# A block that an instruction of the VM allocates counts at that instruction's line.
class NativeLinesTest < LiveTest
  include Marks

  ROUNDS = 400
  RUST_FUNCTION = /\A_(ZN|R)/ # of a JIT, which may compile at any line

  def assert_lines(target)
    target.call(:work, 50)
    report = profile(target, "--native", "--stack-rate", 1) { target.call(:work, ROUNDS) }
    sites = report["native"]
    assert_busy_lines(target, sites.map { [_1, _1, _1["allocated"]] })
    assert_busy_lines(target, report["native_stacks"].map do |stack|
      frames = report["native_frames"].values_at(*stack["frames"])
      [sites[stack["site"]], frames.find { _1["file"] == target.file }, stack["allocated"]]
    end)
  end

  def assert_busy_lines(target, rows)
    blocks = Hash.new(0)
    rows.each do |site, place, count|
      next if site["file"] != target.file || site["function"].match?(RUST_FUNCTION)

      blocks[place["line"]] += count
    end
    busy = blocks.select { |_, count| count >= ROUNDS / 2 }.keys.sort
    exceptions = marked(target, "but not in #{target.evaluate('RUBY_VERSION')[0, 3]}")
    assert_equal marked(target, "# mallocs") - exceptions, busy - marked(target, "# may malloc")
  end

  def marked(target, mark)
    File.foreach(target.file).with_index(1).filter_map { |text, line| line if text.include?(mark) }
  end

  on_each_ruby("the interpreter") { assert_lines start_target("native/lines.rb", ruby: _1) }

  on_each_build "traced instructions" do |ruby|
    target = start_target("native/lines.rb", ruby:)
    target.evaluate("TracePoint.new(:line, :return) {}.enable")
    assert_lines target
  end

  { "YJIT" => "--yjit", "ZJIT" => "--zjit" }.each do |jit, flag|
    on_each_build jit do |ruby|
      needs_jit ruby, jit
      assert_lines start_target("native/lines.rb", ruby:, flags: [flag])
    end
  end
end
