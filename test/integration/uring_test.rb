# frozen_string_literal: true

require_relative "support/snapshots"

# io_uring's workers are threads of the process that never leave the kernel.
class UringTest < SnapshotTest
  { "a_worker" => 0, "a_polling_thread" => 1 }.each do |name, polled|
    define_method("test_#{name}_and_its_request_are_not_disturbed") do
      target = with_blocked_request(polled)
      assert_profiles target
      abandon(target, "--native")
      assert_match(/restored/, detach(target))
      assert_operator snapshot(target).objects.size, :>, 10_000
      File.open(fifo, File::RDWR) { assert_operator target.call(:await_result), :>=, 0 }
    end
  end

  def test_a_thread_that_only_has_a_workers_name_is_stopped
    target = start_target("idle.rb")
    target.evaluate("Thread.new { sleep }.tap { Thread.pass until _1.stop? }.name = 'iou-wrk-1'")
    snapshot(target, through: ["strace", "-e", "trace=ptrace", "-o", "#{scratch}/calls"])
    assert_includes File.read("#{scratch}/calls"), "PTRACE_INTERRUPT, #{worker(target)})"
  end

  # As a worker is before it has named itself.
  def test_a_worker_with_another_name
    target = with_blocked_request(0)
    target.evaluate("File.write('/proc/self/task/#{worker(target)}/comm', 'ruby')")
    assert_profiles target
    assert_operator snapshot(target).objects.size, :>, 10_000
  end

  private

  def fifo = "#{scratch}/fifo"

  def worker(target)
    Dir.children(tasks = "/proc/#{target.pid}/task")
       .find { File.read("#{tasks}/#{_1}/comm").start_with?("iou-wrk") }
  end

  def with_blocked_request(polled)
    release = Gem::Version.new(File.read("/proc/sys/kernel/osrelease")[/\d+\.\d+/])
    skip "the workers are threads from Linux 5.12" if release < Gem::Version.new("5.12")
    library = Compiled.library("uring.c")
    File.mkfifo(fifo)
    target = start_target("uring.rb")
    skip "io_uring is turned off" if target.call(:start_opening, library, fifo, polled).negative?
    wait_until("a worker waits") { worker(target) && states(target) == ["S"] }
    target
  end
end
