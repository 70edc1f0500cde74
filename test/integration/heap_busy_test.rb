# frozen_string_literal: true

require_relative "support/snapshots"

class HeapBusyTest < SnapshotTest
  ROUNDS = Integer(ENV.fetch("MEMATTACH_HEAP_ROUNDS", 1))

  on_each_ruby "a busy target gives whole snapshots and notices nothing" do |ruby|
    target = start_target("working.rb", ruby:)
    [%w[allocating growing compressing], %w[computing]].each do |kinds|
      kinds.each { target.call(:work, _1) }
      ROUNDS.times { assert_markers 1000 + kinds.size, target }
      target.call(:rest)
    end
    assert_empty target.call(:noticed)
    assert_empty target.errors
  end

  on_each_ruby "Ractors are walked too", since: "3.0", needs: "Ractors" do |ruby|
    target = start_target("working.rb", ruby:)
    target.call(:start_ractors, 2)
    wait_until("the Ractors have started") { snapshot(target).instances("Marker").size == 1020 }
    ROUNDS.times { assert_markers 1020, target }
    assert_empty target.call(:noticed)
  end

  private

  # A stale word on a stack can keep the Marker of a thread that has ended.
  def assert_markers(count, target)
    assert_includes count..(count + 3), snapshot(target).instances("Marker").size
  end
end
