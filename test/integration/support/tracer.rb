# frozen_string_literal: true

require_relative "safety_test"

# A running `memattach trace --requests`.
class RequestTracer < Profiler
  Result = Struct.new(:requests, :summary, :text)

  def initialize(*arguments, **options)
    @summary = Tempfile.create(["summary", ".json"]).tap(&:close).path
    super("--requests", "--summary", @summary, *arguments, command: "trace", **options)
  end

  def report
    raise Failure, "memattach: #{status}: #{errors}" unless wait.success?

    lines, summary = [output, @summary].map { File.read(_1) }
    Result.new(lines.lines.map { JSON.parse(_1) }, JSON.parse(summary), lines + summary)
  end

  def close
    super
    FileUtils.rm_f(@summary)
  end
end

# The base of tests of `memattach trace`.
class TraceTest < SafetyTest
  BUILDS = Dir.mktmpdir("memattach").tap { |folder| Minitest.after_run { FileUtils.rm_rf(folder) } }

  # The path of a fixture that is built as an extension, with the system Ruby's headers.
  def self.extension(compiler, source, *flags)
    library = "#{BUILDS}/#{File.basename(source, '.*')}.so"
    headers = RbConfig::CONFIG.values_at("rubyhdrdir", "rubyarchhdrdir").map { "-I#{_1}" }
    File.exist?(library) or system(compiler, "-O2", "-shared", "-fPIC", *headers, "-o", library,
                                   "#{FIXTURES}/#{source}", *flags, exception: true)
    library
  end

  def needs_servers
    return if ENV.key?("CI") || %w[/usr/sbin/mariadbd /usr/bin/unicorn].all? { File.exist?(_1) }

    skip "the servers are large; `test/setup servers` installs them"
  end

  def trace(target, *arguments, &block) = profile(target, *arguments, command: "trace", &block)

  def trace_requests(target, *arguments)
    tracer = own(RequestTracer.new("-p", pid_of(target), *arguments)).attached
    yield tracer if block_given?
    tracer.finish
  end
end
