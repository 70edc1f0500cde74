# frozen_string_literal: true

require "zlib"

# All that a clean detach leaves as it was, as lines of text: the bytes of code and constants, the
# mappings that a Ruby program does not make by itself, the descriptors, and each thread's tracer.
module Fingerprint
  MAPPING = /^(\h+)-(\h+) (\S+) \S+ \S+ (\d+) *(.*)\n(?:.*\n)*?VmFlags:(.*)/

  module_function

  def of(pid, descriptors: true)
    [*mappings(pid), *(descriptors(pid) if descriptors), *tracers(pid)]
  end

  def mappings(pid)
    File.open("/proc/#{pid}/mem", "rb") do |memory|
      File.binread("/proc/#{pid}/smaps").scan(MAPPING).filter_map { describe(memory, _1) }
    end
  end

  def describe(memory, mapping)
    first, last, mode, inode, name, flags = mapping
    if inode != "0" && mode.match?(/\Ar-.p/) && !name.start_with?("/memfd:")
      "#{first} #{mode} #{name} #{Zlib.crc32(memory.pread(last.hex - first.hex, first.hex))}"
    elsif mode.match?(/[xs]/) || flags.match?(/ (wf|dc) /) || name.start_with?("/memfd:")
      "#{first} #{mode} #{name}" # Not its end, which a JIT moves.
    end
  end

  def descriptors(pid)
    Dir.glob("/proc/#{pid}/fd/*").filter_map do |link|
      "fd #{File.basename(link)} #{File.readlink(link)}"
    rescue Errno::ENOENT
      nil
    end
  end

  def tracers(pid) = threads(pid, "TracerPid").uniq.map { "traced by #{_1}" }

  # One field of each thread's status.
  def threads(pid, field)
    Dir.glob("/proc/#{pid}/task/*/status").filter_map do |status|
      File.binread(status)[/^#{field}:\s*(\S+)/, 1]
    rescue Errno::ENOENT, Errno::ESRCH
      nil
    end
  end
end
