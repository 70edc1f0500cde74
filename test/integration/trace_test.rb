# frozen_string_literal: true

require_relative "support/classic_target"
require_relative "support/tracer"

# The totals of `memattach trace`.
class TraceTotalsTest < TraceTest
  # The functions that make each system call.
  SYSTEM_CALLS = { "read" => %w[read], "write" => %w[write], "writev" => %w[writev],
                   "pread64" => %w[pread], "pwrite64" => %w[pwrite], "connect" => %w[connect],
                   "recvfrom" => %w[recv recvfrom], "sendto" => %w[send sendto],
                   "recvmsg" => %w[recvmsg], "sendmsg" => %w[sendmsg], "accept4" => %w[accept],
                   "poll" => %w[poll], "ppoll" => %w[ppoll],
                   "pselect6,select" => %w[select pselect] }.freeze

  on_each_build "objects, malloc and GC" do |ruby|
    target = start_calls(ruby:).tap { _1.call(:collect, 1) }
    before = fingerprint(target)
    count = target.evaluate("GC.count")
    timed = nil
    report = trace(target) do
      target.call(:make, 5000)
      timed = target.call(:collect, 4).last
    end
    assert_untouched before, target
    assert_empty warnings(report)
    assert_equal [15_000, 5000], report.dig("objects", "types").values_at("struct", "regexp")
    slack = ruby.since?("4.0") ? COUNTER_BATCH : 0
    assert_in_delta(*report["objects"].values_at("vm_allocated", "created"), slack)

    gc = report["gc"]
    assert_includes 4..(target.evaluate("GC.count") - count), gc["calls"]
    assert_operator gc["major"], :>=, 4
    assert_includes gc["longest_pause_seconds"]..report["duration_seconds"], gc["seconds"]
    # The pauses last at least as long as the CPU time that the program spent in them.
    assert_operator gc["seconds"], :>, timed / 10

    memory = trace(target) { target.call(:make_buffers, 3000, 9999) }["memory"]
    assert_includes 30_000_000..31_000_000, memory.dig("malloc", "bytes")
    assert_includes 3000..4000, memory.dig("malloc", "calls")
    target.evaluate("GC.start; GC.disable; make_buffers(3000, 9999)")
    memory = trace(target) { target.evaluate("GC.enable; GC.start") }["memory"]
    assert_operator memory.dig("free", "calls"), :>=, 2990
  end

  on_each_build "calls and bytes equal strace's" do |ruby|
    target = start_calls(ruby:)
    target.request(:work_when_told, scratch)
    wait_until("it is ready") { File.exist?("#{scratch}/ready") }
    report = trace(target) do
      strace = own(Child.new("strace", "-f", "-o", "#{scratch}/log", "-e", "raw=all", "-e",
                             "trace=#{SYSTEM_CALLS.keys.join(',')}", "-p", target.pid))
      strace.await(/attached/)
      Dir.mkdir("#{scratch}/go")
      wait_until("it is done") { File.exist?("#{scratch}/done") }
      strace.signal("INT")
      strace.wait
    end
    Dir.mkdir("#{scratch}/stop")
    target.answer

    assert_equal 21, report.dig("fd", "write", "calls")
    SYSTEM_CALLS.each do |call, functions|
      assert_equal strace_counts(call, report["fd"][functions.first].key?("bytes")),
                   our_counts(report["fd"].values_at(*functions)), call
    end
    refute_match(/secret/, JSON.generate(report).gsub(FIXTURES, ""))
  end

  def test_threads_count_exactly_and_a_forked_child_not_at_all
    target = start_calls
    report = trace(target) do
      3.times { target.call(:in_threads, 40, 500) }
      assert_equal 0, target.call(:write_in_child, 77)
    end
    assert_equal [60_000, 300_000], report.dig("fd", "pwrite").values_at("calls", "bytes")
  end

  def test_more_threads_than_have_a_place_of_their_own
    target = start_calls
    report = trace(target) do
      target.evaluate("$gate = Queue.new; $all = Array.new(1200) { Thread.new { " \
                      "in_threads(1, 3); make(1); $gate.pop } }; " \
                      "Thread.pass until $gate.num_waiting == 1200; " \
                      "$gate.close; $all.each(&:join).size")
    end
    assert_equal 3600, report.dig("fd", "pwrite", "calls")
    assert_equal 1200, report.dig("objects", "types", "regexp")
  end

  on_each_build "Ractors", since: "3.0", needs: "Ractors" do |ruby|
    target = start_calls(ruby:)
    report = trace(target) { target.call(:in_ractors, 3, 100_000) }
    assert_equal 300_000, report.dig("objects", "types", "regexp")
  end

  def test_jemalloc_is_still_the_allocator
    target = start_calls(env: JEMALLOC)
    report = trace(target) { target.call(:make_buffers, 3000, 9999) && target.gc }
    assert_includes 30_000_000..35_000_000, report.dig("memory", "malloc", "bytes")
    assert_equal 2, target.evaluate("full_gc")
  end

  def test_resources
    target = start_calls
    report = trace(target) do
      target.evaluate("t = Process.times.utime; nil until Process.times.utime > t + 0.2; " \
                      "($large = 'x' * 50_000_000).size")
    end
    resources = report["resources"]
    assert_operator resources.values_at("cpu_seconds", "user_seconds").min, :>=, 0.15
    assert_operator resources["minor_faults"], :>, 10
    assert_operator resources["rss_bytes_after"] - resources["rss_bytes_before"], :>, 40_000_000
  end

  def test_several_processes_add_up_and_one_may_exit
    targets = [start_calls, start_calls]
    report = trace(targets.first, "-p", targets.last.pid) do
      targets.zip([10, 20]) { |target, count| target.call(:in_threads, 1, count) }
      targets.last.quit
    end
    parts = report["processes"].to_h { [_1["pid"], _1.dig("fd", "pwrite", "calls")] }
    assert_equal targets.map(&:pid).zip([10, 20]).to_h, parts
    assert_equal 30, report.dig("fd", "pwrite", "calls")
    assert_equal ["ended"], warnings(report)
  end

  def test_the_text_report
    target = start_calls
    tracer = own(Child.new(MEMATTACH, "trace", "-p", target.pid, out: "#{scratch}/report"))
    tracer.await(/^memattach: attached/)
    target.call(:make, 5000)
    target.call(:in_threads, 1, 1000)
    target.gc
    tracer.signal("TERM")
    assert_predicate tracer.wait, :success?
    text = File.read("#{scratch}/report")
    assert_match(/^GC: \d+ runs \(\d+ major\), .* pauses?, the longest/, text)
    assert_match(/^ +15,000 +\d+% +struct$/, text)
    assert_match(/^ +1,000 +4\.9 KiB .* 0 +pwrite$/, text)
    refute_match(/^MySQL/, text)
  end

  def test_wrong_usage
    [%w[--summary a.json], %w[--requests --summary a.pb.gz], %w[-f pprof]].each do |arguments|
      _, err, status = memattach("trace", "-p", 1, *arguments, chdir: scratch)
      assert_equal 2, status, err
    end
    assert_empty Dir.children(scratch)
  end

  def test_ruby_1_8_is_refused
    target = own(ClassicTarget.new(ClassicTarget.built("one executable")))
    assert_refuses target, /needs Ruby 2.5 or later.*unchanged/, "trace"
  end

  private

  def start_calls(**options) = start_target("trace/calls.rb", **options)

  # Calls, failures and bytes. Only the main thread works; a timer thread may be waiting.
  def strace_counts(call, with_bytes)
    name = Regexp.union(call.split(","))
    results = File.read("#{scratch}/log")
                  .scan(/^\d+ +(?:#{name}\(|<\.\.\. #{name} resumed>).* = (-1|0x\h+|0)\b/)
                  .map { Integer(_1.first) }
    [results.size, results.count(-1), with_bytes ? results.grep_v(-1).sum : 0]
  end

  def our_counts(entries) = %w[calls errors bytes].map { |key| entries.sum { _1.fetch(key, 0) } }
end
