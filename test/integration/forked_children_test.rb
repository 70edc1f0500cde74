# frozen_string_literal: true

require_relative "support/daemons"
require_relative "support/safety_test"

# Forked processes that have left the family, or that memattach may not trace.
class ForkedChildrenTest < SafetyTest
  include Daemons

  def test_under_yama_run_restores_a_daemon
    assert_run_restores_a_daemon env: yama
  end

  def test_run_reaps_orphans_and_keeps_the_programs_status
    [[], ["-d", 0.01]].each do |options|
      profiler, *daemons = run_with("Array.new(3) { start_daemon }.join(' ')", *options)
      assert_equal [profiler.pid] * 3, daemons.map { parent_of(_1) }
      wait_until("the profile is over") { options.empty? || File.exist?(profiler.output) }
      Process.kill("KILL", *daemons)
      wait_until("they are reaped") { daemons.none? { File.exist?("/proc/#{_1}") } }
      @input.close
      assert_equal 7, profiler.wait.exitstatus
    end
  end

  def test_each_daemon_that_yama_denies_is_named
    target = start_target(DAEMONS, LIFELINE => @theirs)
    target.call(:start_daemon) # which has no patches
    profiler = attach(target, env: yama.merge("YAMA_ANCESTOR" => target.pid.to_s))
    daemons = Array.new(2) { target.call(:start_daemon) }
    profiler.signal("INT")
    profiler.report(exit_status: 1)
    assert_equal daemons.sort, named(profiler.errors, "cannot restore forked process")
    assert_detach_restores daemons
  end

  def test_a_child_that_cannot_be_looked_into_is_named
    needs_root
    target = start_target(DAEMONS, through: AS_NOBODY, LIFELINE => @theirs)
    earlier = target.call(:start_child, true)
    await_a_later_clock_tick
    profiler = attach(target, through: AS_NOBODY)
    child = target.call(:start_child, true)
    profiler.finish
    assert_equal [child], named(profiler.errors, "forked process")
    assert_match(/#{child} may still be patched: .*not dumpable.*sudo/, profiler.errors)
    refute patched?(earlier)
    assert_detach_restores [child]
  end

  def test_run_names_such_a_daemon_but_not_another_programs
    needs_root
    File.symlink(SYSTEM_RUBY.path, other = "#{scratch}/other")
    command = [other, "-r", DAEMONS, "-e", "start_daemon(true)"]
    profiler, daemon = run_with("system(*#{command}, 9 => 9) && start_daemon(true)",
                                through: AS_NOBODY)
    assert_equal 3, children(profiler).size
    @input.close
    profiler.report(exit_status: 7)
    assert_equal [daemon], named(profiler.errors, "forked process")
    assert_detach_restores [daemon]
  end

  private

  def yama = { "LD_PRELOAD" => Compiled.library("yama.c") }

  # The kernel gives a process's start in ticks of 10 ms.
  def await_a_later_clock_tick = sleep(0.02)
end
