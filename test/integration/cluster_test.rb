# frozen_string_literal: true

require_relative "support/safety_test"

# Puma with a master and two workers.
class ClusterTest < SafetyTest
  def setup
    @shop = start_shop(workers: 2)
    @shop.visit(30)
    @before = fingerprint(@shop, descriptors: false)
  end

  def test_several_workers_by_pid
    first, second = @shop.workers
    report = profile(first, "-p", second) { @shop.visit(100) }
    assert_equal [first, second].sort, report["processes"].map { _1["pid"] }.sort
    assert_sums_up report, requests: 100
    assert_all_untouched
  end

  def test_subprocesses_follows_workers_that_die_and_are_forked_again
    early = @shop.workers
    report = profile(@shop, "-s") do
      @shop.visit(50)
      Process.kill("TERM", early.first)
      @shop.await(/(Worker \d+ .*booted.*){3}/m)
      wait_until("the new worker is profiled") { @shop.workers.all? { profiled?(_1) } }
      @shop.visit(50)
    end
    endings = report["processes"].to_h { _1.values_at("pid", "ending") }
    expected = [@shop.pid, *@shop.workers].to_h { [_1, "restored"] }.merge(early.first => "exited")
    assert_equal expected, endings
    assert_sums_up report, requests: 100
    assert_all_untouched
  end

  def test_no_request_fails_over_cycles
    requests = @shop.under_load { 4.times { profile(@shop, "-s") { @shop.visit(10) } } }
    assert_operator requests, :>, 0
    assert_all_untouched
  end

  def test_the_master_alone_gets_a_hint
    report = profile(@shop) { assert_match(/2 forked workers.*--subprocesses/, _1.errors) }
    assert_includes warnings(report), "workers"
  end

  def test_detach_on_the_master_ends_the_whole_profile
    profiler = attach(@shop, "-s")
    detach(@shop)
    assert_equal 3, profiler.report["processes"].size
    assert_all_untouched
  end

  def test_detach_on_the_master_cleans_up_the_workers_of_a_killed_profiler
    abandon(@shop, "-s")
    @shop.visit(20)
    assert_match(/also restored 2 /, detach(@shop))
    assert_all_untouched
  end

  private

  def assert_sums_up(report, requests:)
    parts = report["processes"]
    assert_equal(report["totals"]["allocated"], parts.sum { _1["totals"]["allocated"] })
    assert_equal requests, count(report, class: "Sinatra::Request")
    assert_empty warnings(report)
  end

  # Each worker has all of the master's code, and loads a little more.
  def assert_all_untouched
    assert_untouched @before, @shop, descriptors: false
    @shop.workers.each do |worker|
      now = fingerprint(worker, descriptors: false)
      assert_empty (@before - now) + now.grep(/memfd/)
    end
  end
end
