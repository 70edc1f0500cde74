# frozen_string_literal: true

require "tempfile"
require_relative "waiting"

# A process in a group of its own, whose standard error is kept.
class Child
  include Waiting

  attr_reader :pid

  def initialize(*command, env: {}, **options)
    @log = Tempfile.create("memattach").tap { File.unlink(_1) }
    defaults = { in: File::NULL, out: File::NULL, err: @log, pgroup: true }
    @pid = @leader = Process.spawn(env, *command.map(&:to_s), **defaults, **options)
  end

  def errors = @log.size.zero? ? "" : @log.pread(@log.size, 0).force_encoding("UTF-8")
  def signal(name) = Process.kill(name, pid)

  # Its Process::Status, or nil while it runs.
  def status = @status ||= Process.wait2(@leader, Process::WNOHANG)&.last
  def wait = wait_until("process #{@leader} exits") { status }

  # The match, once standard error has one.
  def await(pattern)
    wait_until("process #{@leader} says #{pattern.inspect}") do
      ended = status
      errors.match(pattern) or (ended and raise Failure, "#{ended}: #{errors}")
    end
  end

  # Ends it and all that it started.
  def close
    return if @log.closed?

    begin
      Process.kill("KILL", -@leader)
    rescue Errno::ESRCH
      nil
    end
    wait
    @log.close
  end
end
