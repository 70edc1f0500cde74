# frozen_string_literal: true

require_relative "support/snapshots"

# Once the pause is over, the forked copy keeps no lock or port of the target's alive.
class HeapFilesTest < SnapshotTest
  CLOSE_RANGE = 436
  MAP_FIXED_SHARED = 0x11

  def test_with_close_range
    assert_free_after_pause holder
  end

  def test_on_a_kernel_without_close_range
    assert_free_after_pause holder, tracing: %w[-e inject=close_range:error=ENOSYS]
  end

  def test_under_a_filter_that_forbids_close_range
    needs_root
    assert_free_after_pause(holder.tap { _1.call(:forbid, "kill", ["close_range"]) })
  end

  %w[errno trap kill].each do |action|
    define_method("test_close_range_meets_an_unreadable_#{action}") do
      target = unprivileged_holder
      target.call(:forbid, action, ["close_range"])
      heap, output, copy = stalled_snapshot(target, "--allow-seccomp", through: AS_NOBODY)
      assert_empty Dir.children("/proc/#{copy}/fd")
      assert_takes_anew target
      assert_finishes heap, output
      assert_empty children(target)
    end
  end

  def test_a_copy_that_cannot_close_is_given_up
    target = unprivileged_holder
    target.call(:forbid, "errno", ["close_range"], ["close"])
    assert_no_snapshot target, /could not let go of its files.*forbids close.*unchanged/,
                       "--allow-seccomp", through: AS_NOBODY
  end

  def test_the_pause_has_no_step_for_each_descriptor
    skip "close_range needs Linux 5.9" unless close_range?
    target = unprivileged_holder
    few = calls_in_pause(target)
    target.call(:open_many, 500)
    assert_equal few, calls_in_pause(target)
    target.call(:forbid, "errno", ["close"])
    snapshot(target, "--allow-seccomp", through: AS_NOBODY)
  end

  def test_a_target_that_ends_meanwhile_leaves_no_lock
    target = holder
    heap, output, = stalled_snapshot(target)
    target.quit
    assert_empty start_target("locking.rb").call(:take, scratch)
    assert_finishes heap, output
  end

  def test_the_target_keeps_its_own_descriptors_and_locks
    target = holder
    target.call(:lock_record, "#{scratch}/record")
    before = fingerprint(target)
    snapshot(target)
    assert_untouched before, target
    # A line is repeated if another process takes a lock between two reads.
    held = File.read("/proc/locks").scan(/(\w+) +\w+ +WRITE #{target.pid} (\S+)/).uniq.map(&:first)
    assert_equal({ "FLOCK" => 4, "POSIX" => 1 }, held.tally)
  end

  def test_strings_in_mappings_that_the_copy_has_given_up_are_read
    target = start_target("locking.rb")
    offsets = [500_000, 0, 4090, 499_000, 900_000]
    expected = %w[shared read-only private].flat_map do |kind|
      File.write(path = "#{scratch}/#{kind}", text = Random.bytes(450_050).unpack1("H*"))
      target.call(:map_strings, path, kind, offsets, 100)
      offsets.map { text[_1, 100] }
    end
    assert_empty expected - snapshot(target, "--strings").lines.map { _1["value"] }
  end

  def test_a_thread_that_is_reading_a_mapping_goes_on_in_the_copy
    target = start_target("locking.rb")
    File.write(path = "#{scratch}/data", "")
    target.call(:map_strings, path, "private", [0], 1 << 20)
    target.evaluate("Thread.new { loop { @strings[0].sum } }; nil")
    3.times { snapshot(target) }
  end

  def test_a_mapping_that_the_target_has_replaced_is_not_read
    target = start_target("locking.rb")
    %w[a b].each { File.write("#{scratch}/#{_1}", _1 * 100) }
    address = target.call(:map_strings, "#{scratch}/a", "shared", [0], 100)
    text, errors = after_pause(target, "--strings") do
      target.evaluate(<<~RUBY)
        file = File.open("#{scratch}/b")
        syscall(CALLS["mmap"], #{address}, MAPPED_BYTES, 1, #{MAP_FIXED_SHARED}, file.fileno, 0)
      RUBY
    end
    refute_includes text, "b" * 100
    assert_match(/warning: the snapshot lacks .* of 1 /, errors)
  end

  private

  def log = "#{scratch}/calls"

  def close_range?
    start_target("idle.rb").evaluate("syscall(#{CLOSE_RANGE}, -1, -1, 0) rescue nil")
  end

  def holder
    start_target("locking.rb").tap do |target|
      yield target if block_given?
      assert_empty target.call(:take, scratch)
    end
  end

  def unprivileged_holder
    needs_root
    File.chmod(0o777, scratch)
    holder { _1.call(:become, NOBODY) }
  end

  def assert_takes_anew(target)
    target.call(:let_go)
    assert_empty target.call(:take, scratch)
  end

  def assert_finishes(heap, output)
    assert_operator Dump.new(output.read).ending["objects"], :>, 10_000
    assert_predicate heap.wait, :success?, heap.errors
  end

  def assert_free_after_pause(target, **options)
    text, = after_pause(target, **options) do
      assert_empty Dir.children("/proc/#{children(target).fetch(0)}/fd")
      assert_takes_anew target
    end
    assert_operator Dump.new(text).ending["objects"], :>, 10_000
  end

  def strace(*options) = ["strace", "-o", log, "-e", "trace=ptrace,close_range", *options]
  def ptrace_calls = File.readlines(log).grep(/^ptrace/)

  # The ptrace calls of a snapshot, up to the one that lets the target go.
  def calls_in_pause(target, tracing: [])
    wait_until_idle(target)
    snapshot(target, through: strace(*tracing))
    ptrace_calls.index { _1.include?("PTRACE_DETACH") } + 1
  end

  # Stops memattach as it ends the pause, for the time of the block. Gives its output and messages.
  def after_pause(target, *arguments, tracing: [])
    stop = "inject=ptrace:signal=STOP:when=#{calls_in_pause(target, tracing:)}"
    path = "#{scratch}/heap.json"
    heap = own(Child.new(*strace(*tracing, "-e", stop), MEMATTACH, "heap", "-p", target.pid,
                         "-o", path, *arguments))
    wait_until("memattach has stopped") { File.read(log).include?("stopped by SIGSTOP") }
    assert_match(/PTRACE_DETACH/, ptrace_calls.last)
    yield
    Process.kill("CONT", children(heap).fetch(0))
    assert_predicate heap.wait, :success?, heap.errors
    [File.read(path), heap.errors]
  end
end
