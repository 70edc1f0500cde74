# frozen_string_literal: true

require_relative "safety_test"

# A running `memattach trace --requests`.
class RequestTracer < Profiler
  Result = Struct.new(:requests, :summary, :text)

  def initialize(*arguments, **options)
    @summary = "#{folder}/summary.json"
    super("--requests", "--summary", @summary, *arguments, command: "trace", **options)
  end

  def report
    raise Failure, "memattach: #{status}: #{errors}" unless wait.success?

    lines, summary = [output, @summary].map { File.read(_1) }
    Result.new(lines.lines.map { JSON.parse(_1) }, JSON.parse(summary), lines + summary)
  end
end

# The base of tests of `memattach trace`.
class TraceTest < SafetyTest
  def needs_servers
    return if %w[/usr/sbin/mariadbd /usr/bin/unicorn /usr/bin/redis-server].all? { File.exist?(_1) }

    skip "the servers are large; `test/setup servers` installs them"
  end

  def trace(target, *arguments, &block) = profile(target, *arguments, command: "trace", &block)

  def trace_requests(target, *arguments)
    tracer = own(RequestTracer.new("-p", pid_of(target), *arguments)).attached
    yield tracer if block_given?
    tracer.finish
  end
end
