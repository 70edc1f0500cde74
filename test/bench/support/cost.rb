# frozen_string_literal: true

# What one run of memattach takes.
Cost = Struct.new(:seconds, :cpu_seconds, :peak_bytes)

def peak_of(pid) = File.read("/proc/#{pid}/status")[/^VmHWM:\s*(\d+)/, 1].to_i * 1024
def children_cpu = Process.times.then { _1.cutime + _1.cstime }

def cost_of(*arguments)
  started = Waiting.now
  cpu = children_cpu
  peak = 0
  pid = Process.spawn(MEMATTACH, *arguments)
  until (status = Process.wait2(pid, Process::WNOHANG)&.last)
    peak = [peak, peak_of(pid)].max
    sleep 0.005
  end
  abort "memattach #{arguments.first}: #{status}" unless status.success?
  Cost.new(Waiting.now - started, children_cpu - cpu, peak)
end
