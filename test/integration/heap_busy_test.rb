# frozen_string_literal: true

require_relative "support/snapshots"

# Each snapshot meets the threads somewhere else: MEMATTACH_HEAP_ROUNDS=100 takes more of them.
class HeapBusyTest < SnapshotTest
  ROUNDS = Integer(ENV.fetch("MEMATTACH_HEAP_ROUNDS", 1))

  on_each_ruby "a busy target gives whole snapshots and notices nothing" do |ruby|
    target = start_target("working.rb", ruby:)
    %w[allocating growing compressing].each { target.call(:work, _1) }
    assert_snapshots target, markers: 1003
  end

  on_each_ruby "Ractors are walked too", since: "3.0", needs: "Ractors" do |ruby|
    target = start_target("working.rb", ruby:)
    target.call(:start_ractors, 2)
    assert_snapshots target, markers: 1020
  end

  on_each_ruby "a target that only collects", among: RUBIES.minmax_by(&:version).uniq do |ruby|
    target = start_target("working.rb", ruby:)
    target.request(:evaluate, "own = Marker.new; warn 'busy'; GC.stress = true; loop { [own] }")
    target.await(/busy/)
    runs = Array.new(ROUNDS) { heap(target) }
    target.close
    runs.each { assert_equal 1001, whole(*_1).instances("Marker").size }
  end

  def test_a_thread_that_never_allocates
    target = start_target("working.rb")
    target.call(:work, "computing")
    assert_snapshots target, markers: 1001
  end

  def test_a_jit_and_threads_that_share_native_ones
    ruby = RUBIES.max_by(&:version)
    not_applicable "Ruby #{ruby.version} has no M:N threads" unless ruby.since?("3.3")
    flags = ruby.jit?("YJIT") ? ["--yjit"] : []
    target = start_target("working.rb", ruby:, flags:, env: { "RUBY_MN_THREADS" => "1" })
    %w[allocating computing].each { target.call(:work, _1) }
    assert_snapshots target, markers: 1002
  end

  def test_a_main_thread_that_is_busy_in_a_fiber_between_compactions
    target = start_target("working.rb")
    target.request(:evaluate, <<~RUBY)
      GC.auto_compact = true
      Fiber.new { own = Marker.new; warn "busy"; loop { WORK["allocating"].call } }.resume
    RUBY
    target.await(/busy/)
    runs = Array.new(ROUNDS) { heap(target) }
    target.close
    runs.each { assert_equal 1001, whole(*_1).instances("Marker").size }
  end

  private

  # The target is ended before they are read, to spare the CPU.
  def assert_snapshots(target, markers:)
    runs = Array.new(ROUNDS) { heap(target) }
    assert_empty target.call(:noticed)
    assert_empty target.errors
    target.close
    runs.each { assert_equal markers, whole(*_1).instances("Marker").size }
  end
end
