# frozen_string_literal: true

require_relative "support/native_case"

# The comparison with the VM's own counter warns of lost events, and of nothing else.
class CounterTest < NativeCase
  def self.with_compaction(name, &) = on_each_build(name, since: "2.7", needs: "compaction", &)

  # The VM counts a move at once, and the hooks see it when the old slot is swept.
  with_compaction "a detach in the midst of a compaction" do |ruby|
    target = fragmented(ruby, flags: ["-r", Compiled.library("counts/stopper.c", "-O2", ruby:)])
    report = profile(target) do
      target.request(:compact)
      wait_until("it has moved its objects") { states(target) == ["T"] }
    end
    assert_empty warnings(report)
    assert_operator excess(report), :>, 5000 if ruby.since?("3.4") || !ruby.since?("3.0")
  end

  on_each_build "an exit before the sweep", since: "3.4", needs: "moves in its counter" do |ruby|
    target = fragmented(ruby)
    profiler = attach(target)
    target.request(:compact_and_exit)
    report = profiler.report
    assert_equal ["exited", []], [report["ending"], warnings(report)]
    assert_operator excess(report), :>, 5000
  end

  %w[profile trace].each do |command|
    on_each_build "undone moves in a #{command}", since: "3.0", needs: "read barrier" do |ruby|
      target = start_target("counts/compacted.rb", ruby:)
      report = observe(command, target) { assert_operator target.call(:compact_classes), :>, 0 }
      refute_includes warnings(report), "incomplete"
    end

    with_compaction "a #{command} that misses fewer objects than were moved" do |ruby|
      not_applicable "a trace cannot tell 2.7's moves" if command == "trace" && !ruby.since?("3.0")
      target = fragmented(ruby)
      lost = ruby.since?("4.0") ? 3 * COUNTER_BATCH : 20
      original = code_of(target)
      report = observe(command, target) do
        assert_operator target.call(:compact), :>, lost
        with_code(target, original) { target.call(:make, lost) }
      end
      assert_includes warnings(report), "incomplete"
    end
  end

  on_each_build "Ractors have lost so many updates that the VM counts more frees than allocations",
                since: "3.3", needs: "counter for each slot size" do |ruby|
    target = start_target("counts/compacted.rb", ruby:)
    target.evaluate("make(300_000); GC.start; GC.disable")
    lose_updates(target)
    allocated, freed = pool_counts(target)
    assert_operator allocated, :<, freed
    assert_consistent profile(target) { target.call(:make, 50_000) }
  end

  private

  def fragmented(ruby, **options)
    start_target("counts/compacted.rb", ruby:, **options).tap { _1.call(:fragment) }
  end

  def observe(command, target, &)
    command == "trace" ? profile(target, command:, &) : profile(target, &)
  end

  def excess(report) = report["totals"].values_at("vm_allocated", "allocated").inject(:-)

  # The contents of the mappings that match, by address.
  def mappings(target, pattern)
    File.readlines("/proc/#{target.pid}/maps").grep(pattern).to_h do |line|
      first, last = line.split(/[- ]/, 3).map(&:hex)
      [first, File.binread("/proc/#{target.pid}/mem", last - first, first)]
    end
  end

  def write(target, address, bytes)
    File.open("/proc/#{target.pid}/mem", "r+b") { _1.pwrite(bytes, address) }
  end

  def code_of(target) = mappings(target, %r{ r-xp .*/(lib)?ruby[^/]*$})

  # Takes the hooks out for a while, as if their sites had been overlooked.
  def with_code(target, code)
    patched = code_of(target)
    replace_code(target, code)
    yield
    replace_code(target, patched)
  end

  def replace_code(target, code)
    wait_until("it is idle") { states(target) == ["S"] }
    code.each { |address, bytes| write(target, address, bytes) }
  end

  def pool_counts(target)
    target.evaluate("GC.stat_heap(0).values_at(:total_allocated_objects, :total_freed_objects)")
  end

  # A real race needs idle CPUs. The counter stands just before the count of frees.
  def lose_updates(target)
    allocated, freed = pool_counts(target)
    mappings(target, /\[heap\]/).each do |address, bytes|
      bytes.unpack("Q*").each_cons(2).with_index do |(counter, following), index|
        next unless following == freed && (counter - allocated).between?(0, COUNTER_BATCH)

        write(target, address + (8 * index), [freed - 100_000].pack("Q"))
      end
    end
  end
end
