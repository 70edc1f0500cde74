# frozen_string_literal: true

require_relative "live_test"

# The base of tests on `memattach leaks`.
class LeakHunt < LiveTest
  GROWING = 3
  INCONCLUSIVE = 4

  def start_kinds(names, **options)
    start_target("leak_kinds.rb", **options).tap { _1.call(:start, names) }
  end

  def start_leaks(target, *arguments)
    own(Profiler.new("-p", target.pid, *arguments, command: "leaks")).attached
  end

  def leaks(target, *arguments, status:)
    start_leaks(target, *arguments).report(exit_status: status)
  end

  def holders(report, status = "growing")
    report["findings"].select { _1["status"] == status }.map { _1["holder"] }
  end

  def finding(report, holder) = report["findings"].find { _1["holder"] == holder }
  def sites(finding) = finding["sites"].map { "#{File.basename(_1['file'])}:#{_1['line']}" }

  def line_of(text)
    "leak_kinds.rb:#{File.readlines("#{FIXTURES}/leak_kinds.rb").index { _1.include?(text) } + 1}"
  end

  # Until `count` more are done, or the run is. Each copy that is reaped adds its page faults to
  # those of the target's children.
  def await_snapshots(run, target, count)
    count.times do
      before = faults_of_children(target)
      wait_until("a snapshot is done") { faults_of_children(target) != before || run.status }
    end
  end

  def faults_of_children(target) = File.read("/proc/#{target.pid}/stat").split(") ").last.split[8]

  # A cache that is still filling cannot be told from a leak, however slow the machine is.
  def await_full_caches(target)
    wait_until("the caches are full") do
      target.evaluate("Kinds::FULL.size == 100 && Kinds::MEMO.size == 200")
    end
  end
end
