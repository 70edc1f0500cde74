# frozen_string_literal: true

require_relative "support/view_test"

# Progress on standard error. The tests hold slow work up until its progress has been shown.
class ProgressTest < ViewTest
  def test_without_a_terminal_progress_comes_in_whole_lines_after_the_attach
    target = start_target("idle.rb")
    profiler = attach(target, "-d", "1h")
    profiler.await(/^memattach: profiling\.\.\. [\d,]+ objects \(.* of 1h 00m\)\n/)
    profiler.finish
    assert_match(/\Amemattach: attached.*\n\z/, profiler.errors.gsub(PROGRESS_LINE, ""))
    refute_match(/[\r\e]|profiling.*attached/m, profiler.errors)
  end

  def test_a_terminal_has_one_line_that_changes
    watch("> /dev/null", shows: /profiling/)
    @target.call(:make, 1_000_000)
    await_screen(/^memattach: profiling\.\.\. 1,000,\d+ objects/)
    press "C-c"
    assert_terminal_is_back
    assert_equal 1, terminal.history.scan("profiling...").size, terminal.history
    assert_untouched @before, @target
  end

  def test_the_live_view_has_no_such_line
    watch
    await_screen(/\APID \S+ +Ruby \S+ +([2-9]|\d\d+)\.\d s /)
    press "q"
    assert_finishes
    refute_includes terminal.history, "profiling..."
  end

  def test_a_program_that_is_run_keeps_standard_error_to_itself
    _, errors, status = memattach("run", "--", SYSTEM_RUBY, "-e", "sleep 1.5")
    assert_equal [0, false], [status, errors.include?("profiling...")]
  end

  def test_a_slow_file_by_a_hostile_name
    snapshot = memattach("heap", "-p", start_target("idle.rb").pid).first
    File.mkfifo(path = "#{scratch}/\e[2J")
    report = own(Child.new(MEMATTACH, "report", path, out: "#{scratch}/out"))
    File.open(path, "w") do |fifo|
      fifo.syswrite(snapshot.byteslice(0, 200_000))
      report.await(%r{^memattach: reading .*/\\x1B\[2J\.\.\. \(})
      fifo.write(snapshot.byteslice(200_000..))
    end
    assert_predicate report.wait, :success?, report.errors
    assert_empty report.errors.gsub(PROGRESS_LINE, "")
  end

  def test_a_snapshot_whose_reader_is_slow
    target = start_target("idle.rb")
    IO.pipe do |reader, out|
      heap = own(Child.new(MEMATTACH, "heap", "-p", target.pid, out:))
      out.close
      heap.await(/^memattach: taking a snapshot of process #{target.pid}\.\.\. /)
      assert_includes reader.read, "Widget"
      assert_predicate heap.wait, :success?, heap.errors
    end
  end

  def test_trace
    trace = own(Child.new(MEMATTACH, "trace", "-p", start_target("idle.rb").pid))
    assert trace.await(/^memattach: attached.*\nmemattach: tracing\.\.\. \(/)
  end

  def test_leaks
    leaks = own(Profiler.new("-p", start_target("idle.rb").pid, command: "leaks")).attached
    assert leaks.await(/^memattach: profiling\.\.\. /)
  end
end
