# frozen_string_literal: true

require_relative "support/cgroups"
require_relative "support/safety_test"

# Targets that are close to a limit on their memory or their addresses.
class LimitsTest < SafetyTest
  include Cgroups

  MODES = { "profile" => [[], {}], "native" => [["--native"], {}],
            "requests" => [["--requests"], { command: "trace" }] }.freeze

  MODES.each do |name, (arguments, options)|
    define_method("test_a_killed_#{name}_does_not_use_up_the_targets_memory") do
      cgroup = new_cgroup("memory")
      target = start_churner(through: inside(cgroup))
      leave_memory(cgroup, 16)
      abandon(target, *arguments, **options)
      assert_survives_full_buffers target
    end

    define_method("test_a_killed_#{name}_in_the_same_cgroup_does_not_either") do
      cgroup = new_cgroup("memory")
      target = start_churner(through: inside(cgroup))
      leave_memory(cgroup, 28)
      abandon(target, *arguments, through: inside(cgroup), **options)
      assert_survives_full_buffers target
    end
  end

  def test_counts_are_exact_with_little_memory_to_spare
    cgroup = new_cgroup("memory")
    target = start_churner(through: inside(cgroup))
    leave_memory(cgroup, 10)
    assert_profiles target
    leave_memory(cgroup, 40)
    assert_profiles target, "--native", through: inside(cgroup)
  end

  def test_too_little_memory_is_refused
    cgroup = new_cgroup("memory")
    target = start_churner(through: inside(cgroup))
    leave_memory(cgroup, 8)
    assert_refuses target, /its own cgroup has only \d MB.*on the host.*unchanged/,
                   through: inside(cgroup)
    leave_memory(cgroup, 3)
    assert_refuses target, /its cgroup has only \d MB to spare.*unchanged/
  end

  def test_a_profile_ends_before_it_can_use_up_a_shared_limit
    cgroup = new_cgroup("memory")
    target = start_churner(through: inside(cgroup))
    leave_memory(cgroup, 60)
    profiler = attach(target, through: inside(cgroup))
    assert_equal "1000\n", File.read("/proc/#{profiler.pid}/oom_score_adj")
    target.call(:make, 1000)
    leave_memory(cgroup, 7)
    report = profiler.report
    assert_equal [1000, "restored"], [count(report, class: "Widget"), report["ending"]]
    assert_includes warnings(report), "cut_short"
  end

  def test_memattach_does_not_keep_the_last_threads_of_a_shared_limit
    cgroup = new_cgroup("pids")
    target = start_churner(through: inside(cgroup))
    File.write("#{cgroup}/pids.max", File.read("#{cgroup}/pids.current").to_i + 3)
    assert_refuses target, /fewer than 2 threads to spare under pids\.max/, through: inside(cgroup)
    assert_profiles target
  end

  def test_the_mappings_leave_headroom_for_the_targets_peak
    [[], ["--native"]].each do |arguments|
      target = start_churner
      target.call(:limit_addresses, 64 * MEGABYTE, 20 * MEGABYTE)
      assert_profiles target, *arguments
      profile(target, *arguments) { assert target.call(:reach_peak) }
    end
  end

  def test_small_buffers_are_named_when_they_fill
    target = start_churner
    target.call(:limit_addresses, 0, 16 * MEGABYTE)
    report = profile(target) do |profiler|
      stop(profiler)
      target.call(:churn, 20)
      profiler.signal("CONT")
    end
    assert_empty %w[dropped small_buffers] - warnings(report)
  end

  def test_too_few_addresses_are_refused
    target = start_churner
    target.call(:limit_addresses, 64 * MEGABYTE, 4 * MEGABYTE)
    assert_refuses target, /RLIMIT_AS leaves only \d MB.*prlimit.*unchanged/
    assert target.call(:reach_peak)
  end

  def test_too_little_data_is_refused
    target = start_churner
    target.evaluate("Process.setrlimit(:DATA, status_bytes('VmData') + #{4 * MEGABYTE})")
    assert_refuses target, /RLIMIT_DATA leaves only \d MB.*prlimit.*unchanged/
  end

  private

  def start_churner(**options) = start_target("churner.rb", **options).tap { _1.call(:churn, 20) }

  def assert_survives_full_buffers(target)
    assert profiled?(target)
    target.call(:churn, 300)
    assert_equal 1, target.call(:make, 1)
  end
end
