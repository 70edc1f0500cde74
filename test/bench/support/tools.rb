# frozen_string_literal: true

require "etc"
require_relative "../../integration/support/profiler"
require_relative "../../integration/support/target"

# The profilers that are compared. Each `watch`es a target while the block runs, gives the block
# what `timed` in fixtures/bench needs to run it, and notes its own use of the machine.
module Tools
  Usage = Struct.new(:cpu_seconds, :seconds, :rss_bytes, :dropped)

  # One that runs inside the target.
  Gem = Struct.new(:name) do
    def usage = nil
    def watch(_target) = yield name
  end

  # One that runs beside it.
  class Process
    attr_reader :name, :usage

    def initialize(name, *options)
      @name = name
      @options = options
      @usage = Usage.new(0, 0, 0, 0)
    end

    private

    def measure(pid)
      cpu = cpu_seconds(pid)
      started = Waiting.now
      yield.tap do
        usage.cpu_seconds += cpu_seconds(pid) - cpu
        usage.seconds += Waiting.now - started
        peak = File.read("/proc/#{pid}/status")[/VmHWM:\s*(\d+)/, 1].to_i * 1024
        usage.rss_bytes = [usage.rss_bytes, peak].max
      end
    end

    def cpu_seconds(pid) = Dir["/proc/#{pid}/task/*/schedstat"].sum { File.read(_1).to_i } / 1e9
  end

  # With any options.
  class Memattach < Process
    def watch(target)
      profiler = Profiler.new("-p", target.pid, *@options).attached
      measure(profiler.pid) { yield nil }.tap do
        report = profiler.finish
        usage.dropped += report["totals"]["dropped"]
      end
    ensure
      profiler&.close
    end
  end

  # `memattach trace`, with any options.
  class Trace < Process
    def watch(target)
      tracer = Profiler.new("-p", target.pid, *@options, command: "trace").attached
      measure(tracer.pid) { yield nil }.tap do
        tracer.signal("INT")
        raise Waiting::Failure, tracer.errors unless tracer.wait.success?
      end
    ensure
      tracer&.close
    end
  end

  class Watch < Process
    def watch(target)
      Dir.mktmpdir("incidents") do |folder|
        watcher = Child.new(MEMATTACH, "watch", "-p", target.pid, "-o", folder)
        watcher.await(/^memattach: attached/)
        measure(watcher.pid) { yield nil }.tap do
          watcher.signal("INT")
          raise Waiting::Failure, watcher.errors unless watcher.wait.success?
        end
      ensure
        watcher&.close
      end
    end
  end

  # Counts by class only, with uprobes on the allocators that a stripped Ruby still names.
  class Bpftrace < Process
    CLASS_ARGUMENTS = {
      "arg0" => %w[rb_wb_protected_newobj_of rb_wb_unprotected_newobj_of rb_newobj_of
                   rb_data_typed_object_wrap rb_data_object_wrap rb_imemo_new],
      "arg1" => %w[rb_ec_wb_protected_newobj_of],
      "arg2" => %w[rb_class_new_instance_pass_kw]
    }.freeze
    PROBES = CLASS_ARGUMENTS.values.sum(&:size)

    # A uprobe is set on a file, and so on every process that maps it. This environment gives a
    # target a copy of the system's library for itself.
    def self.private_library(folder)
      own = Dir.mktmpdir("library", folder)
      FileUtils.cp(library_of("self"), "#{own}/#{RbConfig::CONFIG['LIBRUBY_SONAME']}")
      { "LD_LIBRARY_PATH" => own }
    end

    def self.library_of(pid) = File.read("/proc/#{pid}/maps")[%r{/\S*libruby\S*}]

    def watch(target)
      tracer = Child.new("bpftrace", "-e", script(self.class.library_of(target.pid)))
      Waiting.wait_until("bpftrace attaches") { probes_of(tracer) >= PROBES }
      measure(tracer.pid) { yield nil }
    ensure
      tracer&.close
    end

    private

    def script(library)
      raise "bpftrace is compared on the system's Ruby only" unless library&.start_with?(Dir.tmpdir)

      CLASS_ARGUMENTS.map do |argument, functions|
        "#{functions.map { "uprobe:#{library}:#{_1}" }.join(',')} { @[#{argument}] = count(); }"
      end.join("\n")
    end

    def probes_of(tracer)
      raise Waiting::Failure, tracer.errors if tracer.status

      events = Dir["/proc/#{tracer.pid}/fd/*"].count { File.readlink(_1).include?("perf_event") }
      events - Etc.nprocessors # each CPU has one for output
    rescue Errno::ENOENT
      0
    end
  end

  def self.named(name)
    case name
    when "memattach" then Memattach.new(name)
    when /\A--/ then Memattach.new("memattach #{name}", *name.split)
    when /\Atrace\b/ then Trace.new(name, *name.split.drop(1))
    when "watch" then Watch.new(name)
    when "bpftrace" then Bpftrace.new(name)
    else Gem.new(name == "nothing" ? nil : name)
    end
  end
end
