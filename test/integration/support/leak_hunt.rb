# frozen_string_literal: true

require_relative "live_test"

# For tests of `memattach leaks`. A target does a fixed amount of work between snapshots, so its
# verdict does not depend on the machine's speed. test/unit/verdict_test.c has the judge's rules.
module LeakHunt
  STATUSES = { "clean" => 0, "growing" => 3, "inconclusive" => 4 }.freeze
  ROUNDS = 4 # With the first snapshot, that makes enough for a slow leak to show.
  TURNS = 250

  # A target of fixtures/leak_kinds.rb whose caches are full.
  def start_kinds(names, **options)
    start_target("leak_kinds.rb", **options).tap { _1.call(:choose, names) }
  end

  def start_leaks(target, *arguments, **options)
    attach(target, *arguments, command: "leaks", **options)
  end

  # A run in which the block has made the target work before each snapshot but the first. It waits
  # for the snapshots of `watched`.
  def hunt(target, *arguments, watched: [target], rounds: ROUNDS, **options)
    reaped = watched.map { faults_of_children(_1) }
    run = start_leaks(target, *arguments, **options)
    await_snapshots(run, watched, reaped)
    rounds.times do |round|
      block_given? ? yield(round) : watched.each { _1.call(:work, TURNS) }
      await_snapshots(run, watched)
    end
    run
  end

  # Each forked copy that is reaped adds its page faults to those of the target's children.
  def await_snapshots(run, targets, before = targets.map { faults_of_children(_1) })
    targets.zip(before) do |target, faults|
      wait_until("a snapshot is done") { faults_of_children(target) != faults || run.status }
    end
  end

  def faults_of_children(target)
    File.read("/proc/#{pid_of(target)}/stat").split(") ").last.split[8]
  end

  # Ends the run as Ctrl-C does, and gives the report.
  def finish_with(verdict, run)
    run.signal("INT")
    assert_verdict verdict, run
  end

  def assert_verdict(verdict, run)
    assert_includes STATUSES.values, status = run.wait.exitstatus, run.errors
    run.report(exit_status: status).tap do |report|
      assert_equal [verdict, STATUSES.fetch(verdict)], [report["verdict"], status],
                   report["text"].join("\n")
    end
  end

  def findings(report, status) = report["findings"].select { _1["status"] == status }
  def holders(report, status = "growing") = findings(report, status).map { _1["holder"] }
  def finding(report, holder) = report["findings"].find { _1["holder"] == holder }
  def cause(finding) = finding["cause"]&.then { "#{File.basename(_1['file'])}:#{_1['line']}" }
  def sites(finding) = finding["sites"].map { "#{File.basename(_1['file'])}:#{_1['line']}" }

  def site_of(text)
    "leak_kinds.rb:#{File.readlines("#{FIXTURES}/leak_kinds.rb").index { _1.include?(text) } + 1}"
  end
end
