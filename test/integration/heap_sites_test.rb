# frozen_string_literal: true

require_relative "support/snapshots"

# Sites from a profile that another memattach is taking.
class HeapSitesTest < SnapshotTest
  LATE = ["late.rb", 7].freeze

  def test_sites_are_those_of_the_moment_of_the_fork
    target = start_target("working.rb")
    report = profile(target, "--stack-rate", 3) do |profiler|
      add_markers(target)
      assert_equal [1000, 500], sites(snapshot(target)).values_at([nil, nil], LATE)

      # By the time that the profiler is back, other objects have taken their places.
      stop(profiler)
      heap = own(Child.new(MEMATTACH, "heap", "-p", target.pid, "-o", "#{scratch}/heap.json"))
      wait_until("it has forked") { children(target).any? }
      target.evaluate("$late.clear; full_gc; $other = Array.new(5000) { Marker.new }; nil")
      profiler.signal("CONT")
      assert_predicate heap.wait, :success?
      assert_match(/sites come from the memattach with PID #{profiler.pid}/, heap.errors)
      assert_equal 500, sites(Dump.new(File.read("#{scratch}/heap.json")))[LATE]
    end
    assert_consistent report
  end

  def test_why_needs_no_profile_of_its_own
    target = start_target("working.rb")
    report = profile(target) do
      add_markers(target)
      target.call(:work, "allocating")
      out, errors, status = memattach("why", LATE.join(":"), "-p", target.pid)
      assert_equal 0, status, errors
      assert_match(/ 500 .* \$late -> Array \(500\) -> Marker$/, out)
      target.call(:rest)
    end
    assert_consistent report
  end

  def test_a_profiler_in_a_container
    needs_root
    target = start_target("working.rb", through: %w[unshare --pid --fork --mount-proc])
    attach(1, through: ["nsenter", "--target", target.pid, "--pid", "--mount"])
    add_markers(target)
    assert_equal 500, sites(snapshot(target))[LATE]
  end

  def test_a_profiler_that_does_not_answer_costs_only_the_sites
    target = start_target("working.rb")
    report = profile(target) do |profiler|
      add_markers(target)
      stop(profiler)
      text, errors, status = heap(target)
      assert_equal 0, status, errors
      assert_match(/warning: the snapshot has no allocation sites.*PID #{profiler.pid}/, errors)
      assert_equal({ [nil, nil] => 1500 }, sites(Dump.new(text)))
      add_markers(target)
      profiler.signal("CONT")
    end
    assert_equal 1000, count(report, class: "Marker")
    assert_consistent report
  end

  private

  def add_markers(target)
    target.evaluate("eval('$late = Array.new(500) { Marker.new }; nil', nil, *#{LATE})")
  end

  def sites(dump) = dump.instances("Marker").map { _1.values_at("file", "line") }.tally
end
