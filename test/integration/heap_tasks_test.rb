# frozen_string_literal: true

require_relative "support/cgroups"
require_relative "support/snapshots"

# A snapshot never takes the last threads that the target is allowed.
class HeapTasksTest < SnapshotTest
  include Cgroups

  NEEDED = 4
  LONE_USER = 61_000 + (Process.pid % 4000) # who has no other process

  def test_the_limit_of_its_cgroup_or_a_parent
    parent = new_cgroup("pids")
    cgroup = new_cgroup("pids", parent)
    target = start_target("confined.rb", through: inside(cgroup))
    [cgroup, parent].each do |limited|
      assert_needs_headroom(target, /pids\.max/) { leave_tasks(limited, _1) }
    end
  end

  def test_the_limit_of_its_user_counts_the_users_other_threads
    needs_root
    target, other = Array.new(2) { start_target("confined.rb") }
    [target, other].each { _1.call(:become, LONE_USER) }
    other.call(:start_sleepers, 5)
    used = [target, other].sum { Dir.children("/proc/#{_1.pid}/task").size }
    assert_needs_headroom(target, /RLIMIT_NPROC/) do |spare|
      target.evaluate("Process.setrlimit(:NPROC, #{used + spare}, 1000)")
    end
  end

  def test_root_is_not_bound_by_the_limit_of_its_user
    needs_root
    skip "root is bound in a user namespace" unless File.read("/proc/self/uid_map")[/4294967295/]
    target = start_target("idle.rb")
    target.evaluate("Process.setrlimit(:NPROC, 1)")
    snapshot(target)
  end

  def test_memattach_in_the_same_cgroup
    cgroup = new_cgroup("pids")
    target = start_target("confined.rb", through: inside(cgroup))
    leave_tasks(cgroup, NEEDED + 2) # for its main thread, and the one that shows progress
    heap, output, = stalled_snapshot(target, through: inside(cgroup))
    assert_operator spare_tasks(cgroup), :>=, 2
    output.read
    assert_predicate heap.wait, :success?, heap.errors
  end

  # Also while memattach waits for its output.
  def test_the_copy_gives_way_to_new_threads
    cgroup = new_cgroup("pids")
    target = start_target("confined.rb", through: inside(cgroup))
    leave_tasks(cgroup, 10)
    heap, output, = stalled_snapshot(target)
    target.call(:start_sleepers, 8)
    wait_until("the copy is reaped") { children(target).empty? }
    target.call(:start_sleepers, 2)
    refute_match(/memattach_end/, output.read)
    assert_equal 1, heap.wait.exitstatus
    assert_match(/running out of threads under pids\.max.*unchanged/, heap.errors)
  end

  def test_a_second_fork_waits_until_the_first_is_reaped
    needs_root
    cgroup = new_cgroup("pids")
    target = start_target("confined.rb", through: inside(cgroup))
    target.call(:become, NOBODY)
    target.call(:forbid, "errno", ["close_range"])
    leave_tasks(cgroup, NEEDED)
    snapshot(target, "--allow-seccomp", through: AS_NOBODY)
  end

  private

  def number_in(cgroup, name) = File.read("#{cgroup}/pids.#{name}").to_i
  def spare_tasks(cgroup) = number_in(cgroup, "max") - number_in(cgroup, "current")

  def leave_tasks(cgroup, count)
    File.write("#{cgroup}/pids.max", number_in(cgroup, "current") + count)
  end

  # The block leaves the target so many tasks to spare.
  def assert_needs_headroom(target, limit)
    [1, NEEDED - 1].each do |spare|
      yield spare
      assert_no_snapshot target, /threads to spare.*#{limit}.*unchanged/
    end
    yield NEEDED
    snapshot(target)
  end
end
