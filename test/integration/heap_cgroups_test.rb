# frozen_string_literal: true

require_relative "support/cgroups"
require_relative "support/snapshots"

# Snapshots of targets in real cgroups, from the host and from another container.
class HeapCgroupsTest < SnapshotTest
  include Cgroups

  def test_the_limit_is_seen_from_a_sibling_container
    cgroup = new_cgroup("memory")
    target = start_target("idle.rb", through: in_container(cgroup))
    through = in_container(new_cgroup("memory"))
    leave_memory(cgroup, 20)
    assert_no_snapshot(target, /its cgroup has only/, through:)
    leave_memory(cgroup, 200)
    snapshot(target, through:)
  end

  # Version 2 shows a container nothing of the cgroups above its own.
  def test_the_limit_of_a_pod_is_seen_from_the_host_and_in_version_1_from_inside
    pod = new_cgroup("memory")
    through = in_container(new_cgroup("memory", pod))
    target = start_target("idle.rb", through:)
    leave_memory(pod, 20)
    assert_no_snapshot(target, /its cgroup has only/)
    assert_no_snapshot(target, /its cgroup has only/, through:) if VERSION == 1
  end

  def test_a_cgroup_that_is_mounted_nowhere_is_refused
    container = in_container(new_cgroup("memory"), mounted: false)
    target = start_target("idle.rb", through: container)
    [container, in_container(new_cgroup("memory"))].each do |through|
      assert_no_snapshot(target, /cgroup is mounted neither.*on the host.*unchanged/, through:)
    end
    snapshot(target)
  end

  def test_files_that_cover_the_targets_cgroup_are_not_believed
    target = start_target("idle.rb", through: in_container(new_cgroup("memory")))
    assert target.evaluate(<<~RUBY)
      system("mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && " \
             "touch cgroup.procs && mkfifo #{MEMORY_LIMIT}")
    RUBY
    assert_no_snapshot target, /cgroup is mounted neither/,
                       through: in_container(new_cgroup("memory"))
  end
end
