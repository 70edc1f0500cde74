# frozen_string_literal: true

require_relative "profiler"

# A running `memattach watch`, with a folder of its own.
class Watch < Child
  attr_reader :folder

  # A `command` of its own must save to `folder`.
  def initialize(*arguments, through: [], folder: nil, command: nil, **options)
    @scratch = Dir.mktmpdir("memattach")
    @folder = folder || "#{@scratch}/incidents"
    super(*through, *(command || [MEMATTACH, "watch", "-o", @folder]), *arguments, **options)
  end

  def attached = tap { await(/^memattach: attached/) }

  # Waits for the attach to a process that it has found later, or for a later attach.
  def await_attach(pid, times: 1) = await(/(attached to process #{pid} .*){#{times}}/m)

  # Waits until it has looked at its processes again. It sleeps between two looks.
  def await_tick
    before = sleeps
    wait_until("the watch has looked again") { sleeps > before + 2 }
  end

  def sleeps = Integer(File.read("/proc/#{pid}/status")[/^voluntary_ctxt_switches:\s*(\d+)/, 1])

  def files(extension = "json") = Dir.glob("incident-*.#{extension}", base: folder).sort
  def paths = files.map { "#{folder}/#{_1}" }
  def incidents = paths.map { JSON.parse(File.read(_1)) }.sort_by { _1["time"] }

  # The first for which the block is true.
  def await_incident(&block)
    wait_until("there is such an incident") do
      ended = status
      incidents.find(&block || :itself) or (ended and raise Failure, "#{ended}: #{errors}")
    end
  end

  # Ends it as systemd does, and gives all incidents.
  def finish
    signal("TERM") unless status
    raise Failure, "memattach: #{status}: #{errors}" unless wait.success?

    incidents
  end

  def close
    super
    FileUtils.rm_rf(@scratch)
  end
end

# For tests of `watch` on fixtures/watch/jobs.rb.
module Watching
  MEGABYTE = 1 << 20
  JOBS = "#{__dir__}/../../../fixtures/watch/jobs.rb".then { File.expand_path(_1) }

  def start_jobs(**options) = start_target(JOBS, **options)

  def watch(target, *arguments, **options)
    own(Watch.new("-p", pid_of(target), *arguments, **options)).attached
  end

  def job_line(comment) = File.readlines(JOBS).index { _1.end_with?("# #{comment}\n") } + 1

  # The incident's first cause is the line with that comment.
  def assert_cause(incident, context, comment, megabytes = nil)
    cause = incident["causes"].first or flunk "no cause in #{incident['summary']}"
    assert_equal [JOBS, job_line(comment), context], cause.values_at("file", "line", "context")
    assert_in_epsilon megabytes * MEGABYTE, cause["bytes"], 0.2 if megabytes
  end

  def triggers(incidents) = incidents.map { _1["trigger"] }
end
