# frozen_string_literal: true

require "pty"
require "shellwords"
require_relative "support/safety_test"

class RunTest < SafetyTest
  SCRIPT = "#{FIXTURES}/startup.rb".freeze
  WAIT = "warn \"waiting \#{$$}\"; $stdin.read"

  on_each_ruby "counts are exact from the very start" do |ruby|
    report = launch(ruby, SCRIPT, "warn \"total \#{GC.stat(:total_allocated_objects)}\"").report
    assert_equal [2000, "exited", []], [widgets(report), report["ending"], warnings(report)]
    assert_equal 0, report["totals"]["dropped"]
    # Only the VM's first objects, made before its first thread, come too early.
    assert_operator report["totals"]["allocated"], :>, @profiler.errors[/total (\d+)/, 1].to_i / 2
  end

  def test_through_wrappers
    program = [SYSTEM_RUBY.path, SCRIPT]
    [["env", "A=1", "nice", *program], ["sh", "-c", "exec #{program.shelljoin}"],
     ["sh", "-c", "true | cat; #{program.shelljoin}; /bin/true"],
     ["timeout", "600", *program]].each do |command|
      assert_equal 2000, widgets(launch(*command).report), command
    end
  end

  def test_through_bundle_exec
    File.write("#{scratch}/Gemfile", "")
    bundle = "require 'bundler'; require 'bundler/cli'; Bundler::CLI.start(ARGV)"
    command = [SYSTEM_RUBY, "-e", bundle, "exec", SYSTEM_RUBY, SCRIPT]
    assert_equal 2000, widgets(launch(*command, chdir: scratch).report)
  end

  def test_a_chain_of_execs
    again = "exec #{SYSTEM_RUBY.path.dump}, $0, *ARGV.drop(1)"
    through_sh = "exec 'sh', '-c', '\"$@\"; :', 'sh', #{SYSTEM_RUBY.path.dump}, $0, *ARGV.drop(1)"
    assert_equal 6000, widgets(launch(SYSTEM_RUBY, SCRIPT, again, through_sh).report)
  end

  def test_an_exec_by_another_thread_ends_the_profile
    again = "Thread.new { exec #{SYSTEM_RUBY.path.dump}, $0, 'exit 3' }.join"
    assert_equal 2000, widgets(launch(SYSTEM_RUBY, SCRIPT, again).report(exit_status: 3))
  end

  def test_rubies_side_by_side
    program = [SYSTEM_RUBY.path, SCRIPT].shelljoin
    report = launch("sh", "-c", "#{program} & #{program} & #{program}; wait").report
    assert_equal [2000] * 3, report["processes"].map { widgets(_1) }
  end

  def test_children_count_only_with_subprocesses
    child = "Process.wait(fork { #{WAIT}; 300.times { Widget.new } })"
    { [] => 2000, ["-s"] => 2300 }.each do |options, expected|
      profiler, pid = launch_waiting(child, options:)
      wait_until("the child is profiled") { options.empty? || profiled?(pid) }
      @input.close
      assert_equal expected, widgets(profiler.report)
    end
  end

  def test_input_output_and_exit_status_are_the_programs
    File.write(input = "#{scratch}/input", "hello")
    out, _, status = memattach("run", "-o", File::NULL, "--", SYSTEM_RUBY, "-e",
                               "print $stdin.read.upcase; exit 7", in: input)
    assert_equal ["HELLO", 7], [out, status]
  end

  def test_the_program_inherits_no_descriptor_or_signal_setting_of_memattachs
    probe = ["sh", "-c", "ls /proc/self/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status"]
    [[], %w[env --ignore-signal=PIPE,USR1]].each do |through|
      expected = IO.popen([*through, *probe], &:read)
      assert_equal expected, memattach("run", "--", *probe, through:).first
    end
  end

  def test_death_by_a_signal_is_passed_back
    %w[TERM KILL].each do |name|
      profiler = launch(SYSTEM_RUBY, SCRIPT, "Process.kill(:#{name}, $$); sleep")
      assert_equal Signal.list[name], profiler.wait.termsig
      assert_equal 2000, widgets(profiler.report(exit_status: nil))
    end
  end

  def test_signals_are_passed_on
    names = %w[INT TERM HUP QUIT USR1 USR2 WINCH TTIN TTOU]
    profiler, = launch_waiting("#{names}.each { |name| trap(name) { warn \"got \#{name}\" } }")
    names.each do |name|
      profiler.signal(name)
      profiler.await(/got #{name}/)
    end
    @input.close
    assert_equal 2000, widgets(profiler.report)
    assert_equal names, profiler.errors.scan(/got (\w+)/).flatten
  end

  def test_ctrl_c_reaches_the_program_once
    terminal, device = PTY.open
    profiler = launch(SYSTEM_RUBY, SCRIPT, "trap(:INT) { warn 'got INT' }", WAIT,
                      through: %w[setsid --ctty --wait], in: device, pgroup: nil)
    profiler.await(/waiting/)
    terminal.write("\C-c")
    profiler.await(/got INT/)
    terminal.write("\C-d")
    assert_equal [2000, 1], [widgets(profiler.report), profiler.errors.scan("got INT").size]
  end

  def test_the_program_can_be_stopped_and_continued
    profiler, pid = launch_waiting
    Process.kill("STOP", pid)
    wait_until("it stops") { (states(pid) - %w[t T]).empty? }
    Process.kill("CONT", pid)
    @input.close
    assert_equal 2000, widgets(profiler.report)
  end

  def test_after_the_duration_the_program_runs_on_by_itself
    profiler, pid = launch_waiting(options: ["-d", 0.2])
    wait_until("the report is written") { File.exist?(profiler.output) }
    assert_let_go pid
    @input.close
    assert_equal "restored", profiler.report(exit_status: 0)["ending"]
  end

  def test_detach_ends_the_profile_and_not_the_program
    profiler, pid = launch_waiting
    detach(pid)
    assert_let_go pid
    wait_until("the report is written") { File.exist?(profiler.output) }
    @input.close
    assert_equal 2000, widgets(profiler.report)
  end

  def test_the_program_outlives_a_killed_memattach
    profiler, pid = launch_waiting(after: "2_000_000.times { Widget.new }; warn 'done'; sleep")
    profiler.signal("KILL")
    profiler.wait
    @input.close
    wait_until("it has done its work") { profiler.errors.include?("done") }
    detach(pid)
    assert_let_go pid
  end

  def test_a_missing_program
    assert_fails(/cannot run no-such-program: No such file/, "run", "--", "no-such-program")
  end

  def test_a_program_that_is_not_ruby
    assert_fails(/true ran no Ruby/, "run", "--", "true")
    assert_equal 5, memattach("run", "--", "sh", "-c", "exit 5").last
  end

  private

  def widgets(report) = count(report, class: "Widget")

  def launch(*command, options: [], **others)
    @profiler = own(Profiler.new(*options, "--", *command, command: "run", **others))
  end

  # The program waits until @input is closed. Gives the profiler and the program's PID.
  def launch_waiting(before = "", after: "", options: [])
    reader, @input = IO.pipe
    profiler = launch(SYSTEM_RUBY, SCRIPT, before, WAIT, after, options:, in: reader)
    [profiler, profiler.await(/waiting (\d+)/)[1].to_i]
  end

  def assert_let_go(pid)
    wait_until("nothing traces it") { Fingerprint.tracers(pid) == ["traced by 0"] }
    assert_empty fingerprint(pid).grep(/memfd:memattach/)
  end
end
