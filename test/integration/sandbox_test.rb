# frozen_string_literal: true

require_relative "support/safety_test"

# Targets under seccomp filters and resource limits.
class SandboxTest < SafetyTest
  PROT_EXEC = 4
  PROT_WRITE_EXEC = 6
  # Each of memattach's remote calls, as a rule for fixtures/confined.rb.
  REMOTE_CALLS = {
    "memfd_create" => ["memfd_create"], "close" => ["close"], "munmap" => ["munmap"],
    "mmap of code" => ["mmap", 2, PROT_EXEC], "mmap of data" => ["mmap", 3, 0x32],
    "mmap of the ring" => ["mmap", 3, 0x100001],
    "madvise WIPEONFORK" => ["madvise", 2, 18], "madvise DONTFORK" => ["madvise", 2, 10]
  }.freeze

  def test_a_filter_like_dockers_is_read_and_passes
    needs_root
    target = confined { _1.call(:forbid, "errno", ["mount"], ["reboot"]) }
    assert_profiles target
  end

  def test_a_filter_that_would_kill_is_refused_even_with_the_flag
    needs_root
    REMOTE_CALLS.each_value do |rule|
      target = confined { _1.call(:forbid, "kill", rule) }
      assert_refuses target, /would kill it for #{rule.first},.* unchanged/, "--allow-seccomp"
      assert_equal 1, target.call(:make, 1)
    end
  end

  def test_every_filter_of_several_is_asked
    needs_root
    target = confined { _1.call(:forbid, "errno", ["memfd_create"]) }
    target.call(:forbid, "kill", ["reboot"])
    assert_refuses target, /would deny memfd_create/
  end

  def test_a_filter_that_cannot_be_read_takes_the_flag
    target = unprivileged { _1.call(:forbid, "kill", ["reboot"]) }
    assert_refuses target, /cannot read.*--allow-seccomp/, through: without_root
    assert_profiles target, "--allow-seccomp", through: without_root
  end

  REMOTE_CALLS.each do |name, rule|
    %w[errno trap].each do |action|
      define_method("test_#{name.tr(' ', '_')}_meets_an_unreadable_#{action}") do
        target = unprivileged { _1.call(:count_sigsys) }
        target.call(:forbid, action, rule)
        assert_refuses target, /(?=.*#{rule.first}).*seccomp.*unchanged/,
                       "--allow-seccomp", through: without_root
        assert_equal 0, target.evaluate("$sigsys")
      end
    end
  end

  # The filter answers as gVisor does.
  def test_a_kernel_without_wipe_on_fork
    target = unprivileged { _1.call(:forbid, "einval", REMOTE_CALLS["madvise WIPEONFORK"]) }
    assert_refuses target, /refuses MADV_WIPEONFORK, as gVisor does.*unchanged/,
                   "--allow-seccomp", through: without_root
  end

  def test_a_filter_added_while_attached_is_not_provoked
    target = unprivileged
    before = fingerprint(target)
    profiler = attach(target, through: without_root)
    target.call(:forbid, "kill", ["reboot"])
    profiler.signal("INT")
    refute_equal "restored", profiler.report(exit_status: 1)["ending"]
    assert_match(/added a seccomp filter.*code is original again/, profiler.errors)
    assert_empty before - fingerprint(target)
    detach(target, "--allow-seccomp", through: without_root)
    assert_untouched before, target
  end

  def test_systemds_memory_deny_write_execute_filter
    needs_root
    rules = [["mmap", 2, PROT_WRITE_EXEC], ["mprotect", 2, PROT_EXEC]]
    assert_profiles(confined { _1.call(:forbid, "errno", *rules) })
  end

  def test_the_kernels_memory_deny_write_execute
    target = confined
    skip "PR_SET_MDWE needs Linux 6.3" unless target.call(:deny_write_execute)
    assert_profiles target
  end

  def test_no_descriptor_to_spare
    target = confined { _1.evaluate("Process.setrlimit(:NOFILE, 3)") }
    assert_refuses target, /Too many open files.*prlimit.*unchanged/
    assert_equal 1, target.call(:make, 1)
  end

  def test_a_file_size_limit_on_memattach
    [4096, 2 << 20].each do |bytes|
      assert_refuses confined, /File too large.*unchanged/, rlimit_fsize: bytes
    end
  end

  private

  def confined = start_target("confined.rb").tap { yield _1 if block_given? }
  def without_root = Process.euid.zero? ? AS_NOBODY : []

  def unprivileged
    confined do |target|
      target.call(:become, NOBODY) if Process.euid.zero?
      yield target if block_given?
    end
  end
end
