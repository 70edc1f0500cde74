# frozen_string_literal: true

require_relative "target"

# For tests on fixtures/daemons.rb, whose processes end with the test.
module Daemons
  LIFELINE = 9
  DAEMONS = "#{FIXTURES}/daemons.rb".freeze

  def setup
    @theirs, @lifeline = IO.pipe
  end

  def teardown
    [@theirs, @lifeline].each(&:close)
    super
  end

  # The program exits with 7 once @input is closed. Gives the profiler and the PIDs from `code`.
  def run_with(code, *arguments, **options)
    reader, @input = IO.pipe
    program = [SYSTEM_RUBY, "-r", DAEMONS, "-e", "warn \"PIDs \#{#{code}}.\"; $stdin.read; exit 7"]
    profiler = own(Profiler.new(*arguments, "--", *program,
                                command: "run", in: reader, LIFELINE => @theirs, **options))
    [profiler, *profiler.await(/PIDs (.*)\./)[1].split.map(&:to_i)]
  end

  def assert_run_restores_a_daemon(**options)
    profiler, daemon = run_with("start_daemon", **options)
    assert_equal profiler.pid, parent_of(daemon)
    assert patched?(daemon)
    @input.close
    profiler.report(exit_status: 7)
    assert_match(/also restored 1 /, profiler.errors)
    refute patched?(daemon)
  end

  def parent_of(pid) = File.read("/proc/#{pid}/status")[/^PPid:\s*(\d+)/, 1].to_i
  def patched?(pid) = File.read("/proc/#{pid}/maps").include?("memfd:memattach")

  def named(errors, start)
    errors.scan(/#{start} (\d+).*`memattach detach -p \1`/).flatten.map(&:to_i).sort
  end

  def assert_detach_restores(pids)
    assert_equal(pids, pids.select { patched?(_1) })
    pids.each do |pid|
      detach(pid)
      refute patched?(pid)
    end
  end
end
