# frozen_string_literal: true

require "fileutils"
require "json"
require "tmpdir"
require_relative "child"

MEMATTACH = File.expand_path(ENV.fetch("MEMATTACH", "#{__dir__}/../../../build/memattach"))

# A running memattach that will write its report as JSON.
class Profiler < Child
  attr_reader :output

  # `through` is a command that starts it, and `command` a subcommand such as "run".
  def initialize(*arguments, command: nil, through: [], file: "profile.json", **options)
    @output = "#{folder}/#{file}"
    super(*through, MEMATTACH, *command, "--top", "0", "-o", output, *arguments, **options)
  end

  def attached = tap { await(/^memattach: attached/) }

  # Ends the profile as Ctrl-C does, and gives the report.
  def finish
    signal("INT")
    report
  end

  # The report, once memattach has ended by itself.
  def report(exit_status: 0)
    raise Failure, "memattach: #{status}: #{errors}" unless wait.exitstatus == exit_status

    JSON.parse(File.read(output))
  end

  def close
    super
    FileUtils.rm_rf(folder)
  end

  private

  # Writable by all, since memattach may run as another user.
  def folder = @folder ||= Dir.mktmpdir("memattach").tap { File.chmod(0o777, _1) }
end
