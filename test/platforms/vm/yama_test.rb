# frozen_string_literal: true

require_relative "guest"
require_relative "../../integration/support/daemons"
require_relative "../../integration/support/snapshots"

# Who may profile what at each setting of kernel.yama.ptrace_scope.
class YamaTest < SnapshotTest
  include Daemons

  PR_SET_PTRACER = 0x59616d61
  ANYONE = -1

  # A scope of 3 cannot be lowered, so its test comes last.
  def self.test_order = :alpha

  def test_1_a_user_is_refused_and_root_is_not
    restrict(1)
    target = of_nobody
    assert_all_refused target, /ptrace_scope is 1.*sudo, or set that to 0.*`memattach run`/,
                       through: AS_NOBODY
    assert_profiles target
  end

  def test_1_a_user_profiles_a_process_that_permits_it
    restrict(1)
    target = of_nobody(ptracer: ANYONE)
    assert_profiles target, through: AS_NOBODY
    snapshot(target, through: AS_NOBODY)
    assert_empty children(target)
  end

  def test_1_yama_is_not_blamed_if_lowering_it_would_not_help
    restrict(1)
    target = of_nobody(dumpable: false)
    assert_refuses target, /not dumpable.*sudo/, through: AS_NOBODY
    restrict(0)
    assert_refuses target, /not dumpable.*sudo/, through: AS_NOBODY
  end

  def test_1_a_users_run_restores_a_daemon
    restrict(1)
    assert_run_restores_a_daemon through: AS_NOBODY
  end

  def test_1_a_daemon_that_is_out_of_a_users_reach_is_named
    restrict(1)
    target = start_target(DAEMONS, through: AS_NOBODY, LIFELINE => @theirs)
    profiler = attach(target, through: AS_NOBODY)
    daemon = target.call(:start_daemon)
    profiler.signal("INT")
    profiler.report(exit_status: 1)
    assert_equal [daemon], named(profiler.errors, "cannot restore forked process")
    assert_detach_restores [daemon]
  end

  def test_2_a_user_is_refused_even_by_a_process_that_permits_it
    restrict(2)
    message = /ptrace_scope is 2.*with sudo, or set that to 0(?!.*memattach run)/
    assert_all_refused of_nobody(ptracer: ANYONE), message, through: AS_NOBODY
    assert_starts_nothing message, through: AS_NOBODY
  end

  def test_2_root_needs_only_its_capability
    restrict(2)
    target = start_target("idle.rb")
    assert_profiles target
    snapshot(target)
    assert_run_restores_a_daemon
    assert_refuses target, /--cap-add SYS_PTRACE/, through: %w[setpriv --bounding-set -sys_ptrace]
  end

  def test_3_ends_all_tracing_and_a_profile_in_progress_does_no_harm
    profiled, target = Array.new(2) { of_nobody(ptracer: ANYONE) }
    profiler = attach(profiled)
    profiled.call(:make, 1000)
    restrict(3)
    message = /Yama forbids all tracing.*reboot/
    report = profiler.report(exit_status: 1)
    assert_equal [1000, "not_restored"], [count(report, class: "Widget"), report["ending"]]
    assert_match message, profiler.errors
    assert_equal 100_000, profiled.call(:make, 100_000)

    [[], AS_NOBODY].each do |through|
      assert_all_refused(target, message, through:)
      assert_starts_nothing(message, through:)
    end
  end

  private

  def restrict(scope) = File.write("/proc/sys/kernel/yama/ptrace_scope", scope)

  def of_nobody(dumpable: true, ptracer: 0)
    start_target("confined.rb").tap do |target|
      target.call(:become, NOBODY, dumpable)
      target.evaluate("syscall(CALLS['prctl'], #{PR_SET_PTRACER}, #{ptracer})")
    end
  end

  def assert_all_refused(target, message, through:)
    before = state_of(target)
    [%w[-d 1], %w[trace -d 1], %w[heap], %w[detach]].each do |command|
      assert_fails(message, *command, "-p", target.pid, through:)
    end
    assert_match(/^ *#{target.pid} .*no permission/, memattach("list", through:).first)
    assert_equal before, state_of(target)
  end

  # At a scope of 3, not even root can read a process's code.
  def state_of(target)
    fingerprint(target)
  rescue Errno::EACCES
    [Fingerprint.descriptors(target.pid), File.readlines("/proc/#{target.pid}/maps").grep(/ r-x/)]
  end

  def assert_starts_nothing(message, through:)
    File.chmod(0o777, scratch)
    assert_fails(message, "run", "--", "touch", "#{scratch}/started", through:)
    assert_empty Dir.children(scratch)
  end
end
