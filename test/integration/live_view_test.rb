# frozen_string_literal: true

require "open3"
require_relative "support/safety_test"

# The table on a terminal, as tmux shows it.
class LiveViewTest < SafetyTest
  def setup
    @target = start_target("idle.rb")
    @before = fingerprint(@target)
    tmux("new-session", "-d", "-x", "100", "-y", "40", "env PS1='ready> ' bash --norc")
    @terminal_settings = terminal_settings
    type("#{MEMATTACH} -p #{@target.pid} --top 3")
    await_screen(/Press q to finish/)
  end

  def teardown
    tmux("kill-server")
    super
  end

  def test_the_table_follows_the_counts_and_q_brings_the_report
    @target.call(:make, 1234)
    await_screen(/1,234 .*Widget/)
    @target.call(:make, 1000)
    await_screen(/2,234 .*Widget/)
    tmux("send-keys", "q")
    assert_finishes
    assert_match(/2,234 .*Widget/, screen)
  end

  def test_ctrl_c
    tmux("send-keys", "C-c")
    assert_finishes
  end

  def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again
    tmux("send-keys", "C-z")
    await_screen(/Stopped.*ready>\s*\z/m)
    assert_equal @terminal_settings, terminal_settings
    @target.call(:make, 1234)
    type("fg")
    await_screen(/1,234 .*Widget.*Press q/m)
    tmux("send-keys", "q")
    assert_finishes
  end

  def test_a_small_window_is_not_overrun
    @target.call(:make, 1234)
    tmux("resize-window", "-x", "60", "-y", "8")
    assert await_screen(/\A[^\n]*#{@target.pid}.*Widget.*Press q to finish/m)
  end

  def test_the_targets_exit_brings_the_report
    @target.quit
    assert await_screen(/exited.*ready>\s*\z/m)
  end

  private

  def tmux(*arguments)
    out, status = Open3.capture2e("tmux", "-u", "-f", File::NULL, "-S", "#{scratch}/tmux",
                                  *arguments)
    assert_predicate status, :success?, out
    out.force_encoding("UTF-8")
  end

  def type(line) = tmux("send-keys", line, "Enter")
  def screen = tmux("capture-pane", "-p")

  def await_screen(pattern)
    wait_until("the screen shows #{pattern.inspect}") { screen.match?(pattern) }
  rescue Failure => e
    flunk "#{e.message}:\n#{screen}"
  end

  # As a command that the shell starts finds them.
  def terminal_settings
    FileUtils.rm_f(file = "#{scratch}/stty")
    type("stty -g > #{file}")
    wait_until("stty has run") { File.size?(file) }
    File.read(file)
  end

  def assert_finishes
    await_screen(/was restored.*ready>\s*\z/m)
    assert_equal "0 1\n", tmux("display-message", "-p", "\#{alternate_on} \#{cursor_flag}")
    assert_equal @terminal_settings, terminal_settings
    assert_untouched @before, @target
  end
end
