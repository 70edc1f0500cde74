# frozen_string_literal: true

require_relative "live_test"
require_relative "progress"

# The base of tests of what becomes of the target.
class SafetyTest < LiveTest
  NOBODY = 65_534
  AS_NOBODY = %W[setpriv --reuid #{NOBODY} --regid #{NOBODY} --clear-groups].freeze

  def needs_root = Process.euid.zero? || skip("only root can set this up")

  # The state of each thread, as a letter.
  def states(target) = Fingerprint.threads(pid_of(target), "State").uniq

  # Of the main thread, zombies too.
  def children(target)
    File.read("/proc/#{pid_of(target)}/task/#{pid_of(target)}/children").split.map(&:to_i)
  end

  def stop(process)
    process.signal("STOP")
    wait_until("it has stopped") { states(process) == ["T"] }
  end

  # A forked child inherits the patches, but not the ring.
  def profiled?(target)
    File.read("/proc/#{pid_of(target)}/maps").match?(/rw-s .*memfd:memattach/) &&
      Fingerprint.tracers(pid_of(target)) == ["traced by 0"]
  end

  def start_busy(**options)
    start_target("busy.rb", **options).tap { _1.call(:healthy?) }
  end

  def assert_patched(before, target)
    refute_empty (before - fingerprint(target)).grep(/r-xp/), "no code is patched"
  end

  # A target that has `make` gives exact counts, and is left as it was.
  def assert_profiles(target, *arguments, **options)
    before = fingerprint(target)
    report = profile(target, *arguments, **options) { target.call(:make, 1000) }
    assert_equal [1000, "restored"], [count(report, class: "Widget"), report["ending"]]
    assert_consistent report
    assert_untouched before, target
    report
  end

  # One line that matches, exit status 1, and no report.
  def assert_fails(message, *arguments, **options)
    out, err, status = memattach(*arguments, **options)
    assert_equal [1, ""], [status, out], err
    assert_match(/\Amemattach: .*\n\z/, err.gsub(PROGRESS_LINE, ""))
    assert_match message, err
  end

  def assert_refuses(target, message, *arguments, **options)
    before = fingerprint(target)
    assert_fails(message, "-p", pid_of(target), "-d", 0.01, *arguments, **options)
    assert_untouched before, target
  end

  # Gives what it says.
  def detach(target, *arguments, **options)
    _, err, status = memattach("detach", "-p", pid_of(target), *arguments, **options)
    assert_equal 0, status, err
    err
  end

  # A command that runs another under strace, with a delay at each `call`.
  def delaying(call, delay)
    %W[strace -o #{scratch}/delays -e trace=#{call} -e inject=#{call}:#{delay}]
  end

  def assert_delayed
    wait_until("strace logs a delay") { File.binread("#{scratch}/delays").include?("(DELAYED)") }
  end

  # Leaves the patches of a dead profiler in the target.
  def abandon(target, *arguments, **options) = attach(target, *arguments, **options).close
end
