# frozen_string_literal: true

require_relative "guest"
require_relative "../../integration/support/cgroups"
require_relative "../../integration/support/snapshots"

# What only version 2 of cgroups has.
class Cgroup2Test < SnapshotTest
  include Cgroups

  def test_the_limit_at_which_it_is_throttled_counts_too
    cgroup = new_cgroup("memory")
    target = start_target("idle.rb", through: inside(cgroup))
    leave_memory(cgroup, 20, limit: "memory.high")
    assert_no_snapshot target, /its cgroup has only/
  end

  def test_at_a_limit_that_a_container_cannot_see_the_copy_is_what_gets_killed
    pod = new_cgroup("memory")
    through = in_container(new_cgroup("memory", pod))
    target = start_target("idle.rb", through:)
    target.evaluate("LARGE = 'x' * #{100 * MEGABYTE}; nil")
    heap, output, copy = stalled_snapshot(target, through:)
    leave_memory(pod, 30)
    target.evaluate("(0...LARGE.size).step(4096) { LARGE.setbyte(_1, 0) }; nil")
    assert_match(/^oom_kill [1-9]/, File.read("#{pod}/memory.events"))
    wait_until("the copy is dead") { states(copy) == ["Z"] }
    output.read
    assert_equal 1, heap.wait.exitstatus
    assert_match(/copy was killed.*OOM killer/, heap.errors)
    assert_empty children(target)
  end
end
