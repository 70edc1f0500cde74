# frozen_string_literal: true

require_relative "support/classic_target"
require_relative "support/leak_hunt"
require_relative "support/native_case"

# Hooks in malloc run on every thread at any moment, and none of that may harm the target.
class NativeSafetyTest < NativeCase
  include LeakHunt

  def storm(ruby = SYSTEM_RUBY, **options)
    leaker(ruby, **options).tap { _1.evaluate("churn(10); start_storm") }
  end

  def code_of(target) = fingerprint(target, descriptors: false)

  def assert_cycles(target, count)
    before = code_of(target)
    count.times do
      assert_equal "restored", profile(target, "--native") { target.call(:churn, 100) }["ending"]
      assert_untouched before, target, descriptors: false
    end
  end

  on_each_build("attaching amid threads that are in malloc") { assert_cycles storm(_1), 2 }

  def test_attaching_amid_threads_that_are_in_jemalloc = assert_cycles(storm(env: JEMALLOC), 3)

  def test_a_killed_profiler_leaves_hooks_that_do_no_harm
    target = leaker.tap { _1.call(:churn, 10) }
    before = fingerprint(target)
    abandon(target, "--native")
    refute_empty (before - fingerprint(target)).grep(/r-xp.*libc\b/), "malloc is not hooked"
    target.call(:churn, 100_000) # More than the queue holds.
    detach(target)
    assert_untouched before, target
    target.call(:work)
  end

  def test_a_stopped_profiler_says_what_it_has_missed
    target = leaker
    report = profile(target, "--native") do |profiler|
      stop(profiler)
      target.call(:churn, 100_000)
      profiler.signal("CONT")
    end
    assert_operator report.dig("native_totals", "dropped"), :>, 0
    assert_includes warnings(report), "native_dropped"
  end

  def test_a_forked_child_counts_for_nothing
    target = leaker
    report = profile(target, "--native") { assert target.call(:leak_in_child) }
    assert_equal [0, 0], live(report, library: "leaker.so")
  end

  on_each_build "a target that exits with threads and fibers" do |ruby|
    target = leaker(ruby)
    profiler = attach(target, "--native")
    target.call(:work)
    target.evaluate("[1].each.next; Thread.new { Leaker.churn(100) }.join; nil")
    assert_predicate target.quit, :success?
    assert_operator live(profiler.report, line: line_of("Leaker.leak(1000)")).last, :>=, 100_000
  end

  on_each_build "Ractors", since: "3.0", needs: "Ractors" do |ruby|
    target = leaker(ruby)
    report = profile(target, "--native") { assert_equal 6000, target.call(:in_ractors) }
    rows = report["native"].select { _1["line"] == line_of("Ractor.new") }
    assert_operator rows.sum { _1["allocated_bytes"] }, :>=, 6000 * 2000
    assert_sound report
  end

  on_each_build "compaction", since: "2.7", needs: "compaction" do |ruby|
    target = leaker(ruby)
    report = profile(target, "--native", "--stack-rate", "1") { target.call(:while_compacting) }
    assert_marked report, target, :compacted
    assert_equal [3000, 999_000], live(report, function: "leak_unlocked")
  end

  def test_a_stack_overflow_is_raised_as_ever
    target = leaker
    report = profile(target, "--native") do
      assert_equal "overflowed", target.call(:overflow)
      target.call(:work)
    end
    assert_equal "restored", report["ending"]
    assert_equal [100, 7700], live(report, line: line_of("leak_zeroed"), function: "leak_zeroed")
  end

  def test_snapshots_are_taken_of_a_process_in_malloc
    run = hunt(storm, "--native", rounds: 0).tap { _1.signal("INT") }
    assert_operator run.report(exit_status: run.wait.exitstatus).dig("processes", 0, "snapshots"),
                    :>, 0
  end

  # musl has one lock for all threads, and so has glibc with one arena.
  def test_snapshots_are_taken_beside_a_thread_that_only_calls_malloc
    target = leaker(env: { "MALLOC_ARENA_MAX" => "1" })
    target.evaluate("Leaker.fragment(5000); $hog = Thread.new { Leaker.hog }; " \
                    "Thread.pass until $hog.status == 'sleep'")
    3.times do
      _, errors, status = memattach("heap", "-p", target.pid, "-o", "#{scratch}/heap.json")
      assert_equal 0, status, errors
    end
  end

  def test_snapshots_are_taken_while_memory_beside_a_threads_stack_goes_away
    target = leaker
    assert target.evaluate("Leaker.flicker_above_stack")
    3.times do
      _, errors, status = memattach("heap", "-p", target.pid, "-o", "#{scratch}/heap.json")
      assert_equal 0, status, errors
    end
  end

  def test_ruby_1_8_is_refused
    target = own(ClassicTarget.new(ClassicTarget.built("one executable")))
    assert_refuses target, /--native needs Ruby 2\.5 or later.*unchanged/, "--native"
  end
end
