# frozen_string_literal: true

require_relative "safety_test"
require_relative "tmux"

# The base of tests that watch a target in a terminal of 80 by 24.
class ViewTest < SafetyTest
  HINTS = /^q finish/

  def terminal = @terminal ||= own(Tmux.new(scratch))
  def press(...) = terminal.press(...)
  def await_screen(pattern) = terminal.await(pattern).tap { assert_match pattern, _1 }

  def prepare(fixture = "idle.rb")
    @target = start_target(fixture)
    @before = fingerprint(@target)
    @modes = terminal.modes
  end

  def watch(arguments = "", env: "", shows: HINTS)
    prepare unless @target
    terminal.type("clear; #{env} #{MEMATTACH} -p #{@target.pid} #{arguments}")
    await_screen(shows)
  end

  def assert_terminal_is_back
    await_screen(Tmux::PROMPT)
    assert_equal %w[0 1 0], %w[alternate_on cursor_flag keypad_cursor_flag].map { terminal.ask(_1) }
    assert_equal @modes, terminal.modes
  end

  def assert_finishes
    await_screen(/was restored.*#{Tmux::PROMPT}/m)
    assert_terminal_is_back
    assert_untouched @before, @target
  end
end
