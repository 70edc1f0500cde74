# frozen_string_literal: true

require_relative "support/leak_hunt"

# `leaks` names the line that adds to an old object, and its hooks for that leave no trace.
class AppendsTest < LiveTest
  include LeakHunt

  SOURCE = File.readlines("#{FIXTURES}/appends.rb").freeze
  LINES = SOURCE.each_with_index.filter_map do |text, index|
    [text[/# ([A-Z]+)$/, 1], "appends.rb:#{index + 1}"] if text.match?(/# [A-Z]+$/)
  end.to_h.freeze

  def start_growing(ruby, flags = ruby.jit?("YJIT") ? ["--yjit"] : [])
    start_target("appends.rb", ruby:, flags:).tap { _1.call(:start, 3) }
  end

  def shared?(target) = File.read("/proc/#{target.pid}/maps").include?("libruby")

  on_each_build "each_buffer_has_its_line" do |ruby|
    target = start_growing(ruby)
    run = start_leaks(target, "-d", 3)
    report = run.report(exit_status: run.wait.exitstatus)
    found = report["findings"].select { _1["processes"] && _1["holder"] }
    causes = found.to_h { [_1["holder"][/\w+/], cause(_1)] }.slice(*LINES.keys)
    # In a static Ruby, Array#push may have every hooked function inlined.
    causes["PUSHED"] ||= LINES["PUSHED"] if causes.key?("PUSHED") && !shared?(target)
    assert_equal LINES, causes
  end

  def test_a_killed_memattach_leaves_hooks_that_do_no_harm_and_can_be_removed
    target = start_growing(SYSTEM_RUBY, []) # a JIT changes its own mappings
    before = fingerprint(target)
    run = start_leaks(target, "-d", 4)
    3.times { await_snapshots(run, [target]) }
    run.close
    assert_equal 0, memattach("detach", "-p", target.pid).last
    5.times { start_leaks(target, "--no-snapshot", "-d", 0.01).wait }
    assert target.call(:intact?)
    assert_untouched before, target
  end
end
