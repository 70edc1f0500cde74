# frozen_string_literal: true

require_relative "support/safety_test"

# strace kills memattach at one of its system calls, or makes that call fail. Each test tries a
# sample of the calls, drawn by minitest's seed. MEMATTACH_TEST_FAULTS is its size, or "all".
class FaultsTest < SafetyTest
  SAMPLE = ENV.fetch("MEMATTACH_TEST_FAULTS", 20).then { _1 == "all" ? 1_000_000 : Integer(_1) }
  INFALLIBLE = %w[rt_sigreturn brk getpid].freeze # They have no way to return an error.
  Call = Struct.new(:name, :ordinal, :text, :during_stop)

  def test_killed_at_a_ptrace_call
    kill_at_ptrace_calls(start_busy, SAMPLE)
  end

  def test_killed_at_a_ptrace_call_with_the_newest_ruby
    kill_at_ptrace_calls(start_busy(ruby: RUBIES.max_by(&:version)), SAMPLE / 2)
  end

  def test_killed_while_the_target_is_blocked_in_a_system_call
    target = start_target("idle.rb")
    before = fingerprint(target)
    sample(ptrace_calls(*brief_profile(target)), SAMPLE).each do |call|
      kill(call, *brief_profile(target))
      detach(target)
      assert_untouched before, target, call.text
      assert_equal 10, target.call(:make, 10)
    end
  end

  def test_killed_while_the_target_is_stopped_by_a_signal
    target = start_target("idle.rb")
    stop(target)
    before = fingerprint(target)
    sample(ptrace_calls(*brief_profile(target)), SAMPLE / 2).each do |call|
      kill(call, *brief_profile(target))
      detach(target)
      wait_until("it is stopped as it was, after #{call.text}") { states(target) == ["T"] }
      assert_untouched before, target, call.text
    end
    target.signal("CONT")
    assert_profiles target
  end

  def test_detach_is_killed_too
    target = start_busy
    before = fingerprint(target)
    abandon(target)
    sample(ptrace_calls("detach", "-p", target.pid), SAMPLE / 2).each do |call|
      kill(call, "detach", "-p", target.pid) { abandon(target) }
      assert target.call(:healthy?)
      detach(target)
      assert_untouched before, target, call.text
    end
  end

  def test_a_snapshot_is_killed
    target = start_busy(env: { "REST" => "0.01" })
    before = fingerprint(target)
    snapshot = ["heap", "-p", target.pid, "-o", File::NULL]
    sample(ptrace_calls(*snapshot), SAMPLE).each do |call|
      kill(call, *snapshot)
      assert target.call(:healthy?)
      wait_until("no copy lives") { children(target).all? { states(_1) == ["Z"] } }
      detach(target)
      assert_empty children(target), call.text
      assert_untouched before, target, call.text
    end
  end

  def test_a_ptrace_call_fails
    survive_each("error=EIO") { _1.name == "ptrace" }
  end

  def test_another_call_fails_while_the_target_is_stopped
    survive_each("error=ENOMEM") { _1.during_stop && !["ptrace", *INFALLIBLE].include?(_1.name) }
  end

  # Unlike a lone failure, a run of them is not covered by trying again.
  def test_a_patch_that_cannot_be_read_keeps_its_trampoline
    target = start_target("idle.rb")
    before = fingerprint(target)
    abandon(target)
    reads = calls("detach", "-p", target.pid).select { _1.name == "process_vm_readv" }
    reads = reads.select(&:during_stop).first(4)
    refute_empty reads
    reads.each do |read|
      inject(read, "error=ENOMEM", "detach", "-p", target.pid, times: 3) { abandon(target) }
      assert_equal 3, File.binread(log).scan("(INJECTED)").size, read.text
      assert_equal 100_000, target.call(:make, 100_000)
      detach(target)
      assert_untouched before, target, read.text
    end
  end

  def test_ctrl_c_while_the_target_is_stopped
    assert_equal [0], survive_each("signal=INT", SAMPLE / 2, &:during_stop).uniq
  end

  # With no duration, nothing but the signal ends the profile.
  def test_ctrl_c_during_the_attach_ends_the_profile
    target = start_busy
    before = fingerprint(target)
    sample(ptrace_calls(*brief_profile(target)).first(10), 3).each do |call|
      _, err, status = inject(call, "signal=INT", "-p", target.pid)
      assert_equal 0, status, err
      assert_untouched before, target, call.text
    end
  end

  private

  def brief_profile(target) = ["-p", target.pid, "-d", 0.01]
  def log = "#{scratch}/calls"
  def ptrace_calls(...) = calls(...).select { _1.name == "ptrace" }

  def calls(*arguments)
    _, err, status = memattach(*arguments, through: ["strace", "-o", log])
    assert_equal 0, status, err
    seen = Hash.new(0)
    stopped = false
    File.binread(log).scan(/^((\w+)\(.*)/).map do |text, name|
      stopped = !text.include?("PTRACE_DETACH") if name == "ptrace"
      Call.new(name, seen[name] += 1, text, stopped)
    end
  end

  # Most calls are alike, so every kind gets its turn before any gets a second.
  def sample(calls, size)
    refute_empty calls
    kinds = calls.shuffle.group_by { _1.text[/\w+\((PTRACE_\w+)?/] }.values
    kinds.flat_map { _1.each_with_index.to_a }.min_by(size, &:last).map(&:first)
  end

  # The number of calls varies, so a run that ends before the chosen one is repeated with the fault
  # at its last. The block prepares each run. Gives nil if a run makes no such call at all.
  def inject(call, fault, *arguments, times: 1)
    ordinal = call.ordinal
    while ordinal.positive?
      yield if block_given?
      rule = "inject=#{call.name}:#{fault}:when=#{ordinal}..#{ordinal + times - 1}"
      result = memattach(*arguments,
                         through: ["strace", "-o", log, "-e", "trace=#{call.name}", "-e", rule])
      made = File.binread(log).scan(/^#{call.name}\(/).size
      return result if made >= ordinal

      ordinal = made
    end
  end

  def kill(call, *arguments, &prepare)
    inject(call, "signal=KILL", *arguments, &prepare)
    assert_includes File.binread(log).lines.last, "killed by SIGKILL", call.text
  end

  def kill_at_ptrace_calls(target, size)
    before = fingerprint(target)
    sample(ptrace_calls(*brief_profile(target)), size).each do |call|
      kill(call, *brief_profile(target))
      assert target.call(:healthy?)
      detach(target)
      assert_untouched before, target, call.text
    end
  end

  # memattach puts things right by itself. Gives its exit statuses.
  def survive_each(fault, size = SAMPLE, &chosen)
    target = start_busy
    before = fingerprint(target)
    tried = sample(calls(*brief_profile(target)).select(&chosen), size)
    statuses = tried.filter_map { survive(target, before, _1, fault) }
    assert_operator statuses.size, :>, tried.size / 2, "too few faults were injected"
    statuses
  end

  # Gives nil for a call that only some runs make, such as a wait, if this run did not.
  def survive(target, before, call, fault)
    result = inject(call, fault, *brief_profile(target)) or return
    _, err, status = result
    # strace marks no signal that memattach has blocked, but sends it at the call that it logs.
    injected = fault.start_with?("signal=") ? call.text : File.binread(log)[/.*\(INJECTED\)/]
    refute_nil injected, "#{fault} was not injected at #{call.text}"
    assert_includes [0, 1], status, "#{injected}\n#{err}"
    assert_untouched before, target, "#{injected}\n#{err}"
    assert target.call(:healthy?)
    status
  end
end
