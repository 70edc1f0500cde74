# frozen_string_literal: true

require "etc"
require_relative "../../integration/support/profiler"
require_relative "../../integration/support/target"

# The profilers that are compared. Each `watch`es a target while the block runs, gives the block
# what `timed` in fixtures/bench needs to run it, and notes its own use of the machine.
module Tools
  Usage = Struct.new(:cpu_seconds, :seconds, :rss_bytes, :dropped, :estimates)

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
      @usage = Usage.new(0, 0, 0, 0, [])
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
        usage.estimates << report["estimated_overhead"]
      end
    ensure
      profiler&.close
    end
  end

  # Counts by class only, with a uprobe on each exported allocator.
  class Bpftrace < Process
    FIRST_ARGUMENT = %w[rb_wb_protected_newobj_of rb_wb_unprotected_newobj_of rb_newobj_of
                        rb_data_typed_object_wrap rb_data_object_wrap rb_imemo_new].freeze

    def watch(target)
      tracer = Child.new("bpftrace", "-p", target.pid, "-e", script(target), %i[out err] => log)
      Waiting.wait_until("bpftrace attaches") do
        raise Waiting::Failure, File.read(log.path) if tracer.status

        File.read(log.path).include?("ready")
      end
      measure(tracer.pid) { yield nil }
    ensure
      tracer&.close
      @log = @log&.close!
    end

    private

    def log = @log ||= Tempfile.new("bpftrace").tap(&:sync)

    def script(target)
      library = File.read("/proc/#{target.pid}/maps")[%r{/\S*libruby\S*}]
      probes = FIRST_ARGUMENT.map { "uprobe:#{library}:#{_1}" }.join(",")
      "#{probes} { @[arg0] = count(); } interval:ms:100 { if (!@up[0]) { @up[0] = 1; printf(\"ready\\n\"); } }"
    end
  end

  def self.named(name)
    case name
    when "memattach" then Memattach.new(name)
    when /\A--/ then Memattach.new("memattach #{name}", *name.split)
    when "bpftrace" then Bpftrace.new(name)
    else Gem.new(name == "nothing" ? nil : name)
    end
  end
end
