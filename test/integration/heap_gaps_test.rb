# frozen_string_literal: true

require_relative "support/leak_hunt"
require_relative "support/snapshots"

# Sites that cannot be trusted are never shown without a warning.
class HeapGapsTest < SnapshotTest
  include LeakHunt

  WRONG = /may have wrong or missing sites.*\s+dropped\s+\d+\s+events/m

  def setup
    super
    @target = start_target("working.rb")
    @saved = "#{scratch}/heap.json"
  end

  def test_a_snapshot_after_drops_says_so_wherever_it_is_read
    dump = snapshot_after_profile(@target) { overflow(@heap = _1) }
    assert_match WRONG, @heap.errors
    assert_operator dump.heading["dropped"], :>, 1_000_000
    [["report", @saved], ["why", "Marker", @saved], ["why", "none.rb:1", @saved]].each do |command|
      assert_match WRONG, memattach(*command).first
      assert_equal ["dropped"], codes(*command)
    end
    assert_includes memattach("report", @saved, "-f", "html").first, "may have wrong or missing"
  end

  def test_drops_in_the_profile_of_another_memattach
    whole_one = "#{scratch}/whole.json"
    profile(@target) do |profiler|
      assert_equal 0, heap(@target, "-o", whole_one).last
      overflow(profiler)
      assert_match WRONG, heap(@target, "-o", @saved)[1]
      assert_equal ["dropped"], codes("why", "Marker", "-p", @target.pid)
    end
    assert_empty codes("report", whole_one)
    assert_equal ["dropped"], codes("diff", whole_one, @saved)
    assert_equal [["2nd"]], memattach("diff", whole_one, @saved).first.scan(/^Warning: the (\w+)/)
  end

  def test_sites_from_a_profile_that_samples
    profile(@target, "--sample", 10) do
      assert_match(/warning: .* only 1 new object in 10\b/, heap(@target, "-o", @saved)[1])
    end
    assert_equal ["sampled"], codes("report", @saved)
  end

  def test_leaks_notes_the_gaps_of_its_last_snapshot
    run = hunt(@target, rounds: 0)
    overflow(run)
    await_snapshots(run, [@target])
    run.signal("INT")
    assert_match WRONG, run.report(exit_status: run.wait.exitstatus)["notes"].join("\n")
  end

  private

  # The ring holds the events of 1.5 million such objects.
  def overflow(profiler)
    wait_until("it is stopped, and not in a pause") do
      profiler.signal("CONT")
      stop(profiler)
      profiled?(@target)
    end
    @target.evaluate("3_000_000.times { Object.new }")
    profiler.signal("CONT")
  end

  def codes(*command)
    out, errors, status = memattach(*command, "-f", "json")
    assert_equal 0, status, errors
    JSON.parse(out).fetch("warnings").map { _1["code"] }
  end
end
