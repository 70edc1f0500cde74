# frozen_string_literal: true

require_relative "support/safety_test"

# Targets in namespaces and of other users, and a memattach with fewer rights than root.
class PlacesTest < SafetyTest
  CONTAINER = %w[unshare --user --map-root-user --mount --pid --fork --mount-proc --net].freeze

  def test_mount_pid_and_user_namespaces
    target = start_target("idle.rb", through: CONTAINER)
    assert_equal 1, target.evaluate("Process.pid")
    assert_profiles target
  end

  def test_a_chroot_with_nothing_in_it
    target = start_target("idle.rb", through: CONTAINER)
    target.evaluate("Dir.chroot(#{scratch.dump}); Dir.chdir('/')")
    assert_profiles target
    assert_empty Dir.children(scratch)
  end

  def test_a_profiler_inside_the_container_is_known_outside
    target = start_target("idle.rb", through: CONTAINER)
    before = fingerprint(target)
    inside = %W[nsenter --target #{target.pid} --user --preserve-credentials --mount --pid]
    profiler = attach(1, through: inside)
    target.call(:make, 10)
    assert_refuses target, /already being profiled/
    detach(target)
    assert_equal 10, count(profiler.report, class: "Widget")
    assert_untouched before, target
  end

  def test_another_pid_namespace_with_the_wrong_proc
    through = %w[unshare --user --map-root-user --pid --fork]
    assert_fails(%r{/proc is missing or belongs to another PID namespace}, "-p", 1, through:)
  end

  def test_root_profiles_another_user
    assert_profiles of_nobody(dumpable: false)
  end

  def test_a_user_profiles_their_own_process
    assert_profiles of_nobody, through: AS_NOBODY
  end

  def test_a_user_is_told_that_the_process_is_anothers
    needs_root
    target = start_target("idle.rb")
    assert_refuses target, /belongs to uid 0, and memattach runs as uid #{NOBODY}.*sudo/,
                   through: AS_NOBODY
    assert_fails(/no permission/, "detach", "-p", target.pid, through: AS_NOBODY)
    assert_match(/^ *#{target.pid} .*no permission/, memattach("list", through: AS_NOBODY).first)
  end

  def test_a_user_is_told_that_the_process_is_not_dumpable
    assert_refuses of_nobody(dumpable: false), /not dumpable/, through: AS_NOBODY
  end

  def test_a_target_that_goes_out_of_reach_is_said_to_stay_patched
    target = of_nobody
    before = fingerprint(target)
    profiler = attach(target, through: AS_NOBODY)
    target.call(:make, 10)
    target.evaluate("prctl(:dumpable, 0)")
    report = profiler.report(exit_status: 1)
    assert_equal [10, "not_restored"], [count(report, class: "Widget"), report["ending"]]
    assert_match(/not dumpable.*sudo.*stays patched.*detach -p #{target.pid}/, profiler.errors)
    assert_patched before, target
    detach(target)
    assert_untouched before, target
  end

  # A program that its user cannot read is out of reach, as one that is setuid is.
  def test_an_exec_of_a_program_that_is_out_of_reach_is_no_failure
    target = of_nobody
    FileUtils.install("/bin/cat", program = "#{scratch}/cat", mode: 0o711)
    profiler = attach(target, through: AS_NOBODY)
    target.request(:exec, program)
    assert_equal "execed", profiler.report["ending"]
    assert_fails(/no permission/, "detach", "-p", target.pid, through: AS_NOBODY)
  end

  def test_root_in_a_container_is_told_which_capability_it_lacks
    target = of_nobody
    assert_refuses target, /--cap-add SYS_PTRACE/, through: root_with("dac_override")
    assert_refuses target, /DAC_READ_SEARCH/, through: root_with("sys_ptrace")
    assert_profiles target, through: root_with("sys_ptrace", "dac_override")
    assert_profiles target, through: root_with("sys_ptrace", "dac_read_search")
  end

  private

  def root_with(*capabilities) = ["setpriv", "--bounding-set", ["-all", *capabilities].join(",+")]

  def of_nobody(dumpable: true)
    needs_root
    start_target("confined.rb").tap { _1.call(:become, NOBODY, dumpable) }
  end
end
