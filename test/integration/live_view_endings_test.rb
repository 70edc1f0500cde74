# frozen_string_literal: true

require_relative "support/view_test"

# The live view always gives the terminal back, and a terminal never holds up the profile.
class LiveViewEndingsTest < ViewTest
  def test_ctrl_c_in_a_prompt
    watch
    press "/", "q"
    await_screen(/^Filter: q/)
    press "C-c"
    assert_finishes
  end

  %w[TERM HUP QUIT].each do |signal|
    define_method("test_sig#{signal.downcase}") do
      watch
      Process.kill(signal, terminal.job)
      assert_finishes
    end
  end

  def test_a_crash
    watch(env: "ulimit -c 0;")
    Process.kill("ABRT", terminal.job)
    assert_terminal_is_back
  end

  def test_the_duration_and_detach
    watch("-d 0.5", shows: /was restored/)
    assert_finishes
    watch
    assert_equal 0, memattach("detach", "-p", @target.pid).last
    assert_finishes
  end

  def test_the_targets_exit_brings_the_report
    watch
    @target.quit
    await_screen(/exited/)
    assert_terminal_is_back
  end

  def test_an_error_is_seen_afterwards
    watch("-o /dev/full")
    press "q"
    await_screen(/No space left/)
    assert_terminal_is_back
  end

  def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again
    watch
    press "C-z"
    await_screen(/Stopped/)
    assert_terminal_is_back
    terminal.type("bg")
    @target.call(:make, 1234)
    assert_terminal_is_back
    terminal.type("fg")
    await_screen(/1,234 .*Widget.*#{HINTS}/m)
    press "q"
    assert_finishes
  end

  def test_keys_work_after_a_stop_that_cannot_be_caught
    watch
    Process.kill("STOP", terminal.job)
    await_screen(/Stopped/)
    terminal.type("clear; fg")
    await_screen(/\APID.*#{HINTS}/m)
    press "q"
    assert_finishes
  end

  def test_a_stopped_terminal_holds_up_neither_counts_nor_restore_nor_file
    watch("-o a.json")
    stop_output
    60.times { @target.call(:make, 50_000) } # more than the ring holds
    Process.kill("TERM", terminal.job)
    assert_equal 3_000_000, count(saved_report, class: "Widget")
    assert_untouched @before, @target
    press "C-q"
    assert_terminal_is_back
  end

  def test_the_report_waits_for_a_stopped_terminal_but_the_restore_does_not
    watch
    stop_output
    press "q"
    wait_until("the target is restored") { fingerprint(@target) == @before }
    press "C-q"
    assert_finishes
  end

  def test_a_closed_terminal
    watch("-o a.json")
    terminal.run("new-window")
    terminal.run("kill-window", "-t", "0")
    assert_equal "restored", saved_report["ending"]
    assert_untouched @before, @target
  end

  def test_no_view_on_a_dumb_terminal
    watch(env: "TERM=dumb", shows: /attached/)
    assert_no_view
  end

  def test_no_view_over_the_reports_of_intervals
    watch("--interval 0.5", shows: /still being profiled/)
    assert_no_view
  end

  private

  def saved_report
    wait_until("the file is there") { File.exist?("#{scratch}/a.json") }
    JSON.parse(File.read("#{scratch}/a.json"))
  end

  def assert_no_view
    assert_equal "0", terminal.ask("alternate_on")
    press "C-c"
    assert_finishes
  end

  def stop_output
    press "C-s"
    File.open(terminal.ask("pane_tty"), File::WRONLY | File::NOCTTY) do |tty|
      wait_until("the terminal has stopped") { !tty.wait_writable(0) }
    end
  end
end
