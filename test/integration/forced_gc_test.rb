# frozen_string_literal: true

require_relative "support/leak_hunt"

# What --gc does, and that nothing else does it.
class ForcedGcTest < LiveTest
  include LeakHunt

  MEGABYTE = 1 << 20

  on_each_ruby "old garbage is not live" do |ruby|
    target = start_target("aged.rb", ruby:)
    target.call(:trickle)
    before = nil
    report = profile(target, "--gc") { before = age(target) }
    assert_includes 100..105, count(report, "live", class: "Aged")
    assert_consistent report
    after = target.call(:gc_state)
    assert_operator after[1], :>, before[1]
    assert_operator after[2], :<=, before[2], "malloc's limit was left raised"
  end

  def test_nothing_is_forced_unasked
    target = start_target("aged.rb")
    target.call(:trickle)
    before = nil
    assert_equal 5100, count(profile(target) { before = age(target) }, "live", class: "Aged")
    assert_equal before[1], target.call(:gc_state)[1]
  end

  { "nil" => "idle", "trickle; GC.disable" => "disabled its GC" }.each do |code, reason|
    define_method("test_the_request_is_taken_back_if_#{reason.tr(' ', '_')}") do
      target = start_target("aged.rb")
      target.evaluate(code)
      profiler = attach(target, "--gc").tap(&:finish)
      assert_match(/did not start the major GC.*#{reason}/, profiler.errors)
      assert_operator target.evaluate("GC.stat(:malloc_increase_bytes)"), :<, 8 * MEGABYTE
      target.evaluate("GC.enable; GC.start(full_mark: false)")
      refute_equal "force", target.evaluate("GC.latest_gc_info(:major_by)")
    end
  end

  on_each_ruby "no GC is forced while major GCs are off", since: "3.4", needs: "GC.config" do |ruby|
    target = start_target("aged.rb", ruby:)
    before = target.evaluate("full_gc; GC.config(rgengc_allow_full_mark: false); trickle; gc_state")
    profiler = attach(target, "--gc").tap(&:finish)
    assert_match(/did not start the major GC.*rgengc_allow_full_mark/, profiler.errors)
    assert_equal before, target.call(:gc_state)
  end

  on_each_build "major GCs are turned off meanwhile", since: "3.4", needs: "GC.config" do |ruby|
    target = start_target("aged.rb", ruby:)
    before = target.evaluate("full_gc; GC.disable; trickle; gc_state")
    profiler = attach(target, "--gc").tap { _1.signal("INT") }
    wait_until("it is asked") { target.evaluate("GC.stat(:malloc_increase_bytes)") > before[2] }
    target.evaluate("GC.config(rgengc_allow_full_mark: false); GC.enable")
    profiler.report
    assert_match(/did not start the major GC.*rgengc_allow_full_mark/, profiler.errors)
    assert_operator target.call(:gc_state)[0], :<=, before[0] + 1
  end

  def test_a_request_that_a_killed_memattach_leaves_costs_one_gc
    target = start_target("aged.rb")
    untouched = fingerprint(target)
    before = target.evaluate("full_gc; GC.disable; gc_state")
    profiler = attach(target, "--gc").tap { _1.signal("INT") }
    wait_until("it is asked") { target.evaluate("GC.stat(:malloc_increase_bytes)") > before[2] }
    profiler.close
    target.evaluate("GC.enable; 100.times { ('x' * 9000).clear }")
    assert_equal before[1] + 1, target.call(:gc_state)[1]
    memattach("detach", "-p", target.pid)
    assert_untouched untouched, target
  end

  def test_leaks_without_snapshots
    target = start_target("aged.rb")
    target.call(:leak)
    majors = target.call(:gc_state)[1]
    run = start_leaks(target, "--no-snapshot", "--gc")
    wait_until("major GCs were forced") { target.call(:gc_state)[1] > majors + ROUNDS }
    report = finish_with("growing", run)
    growing = findings(report, "growing").flat_map { _1["sites"] }
    assert_equal ["Aged"], growing.map { _1["class"] }.uniq
    assert_equal 0, report.dig("processes", 0, "snapshots")
  end

  private

  def age(target)
    target.call(:keep, 100)
    target.call(:drop_aged, 5000)
    target.call(:gc_state)
  end
end
