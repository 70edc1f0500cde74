# frozen_string_literal: true

require "securerandom"

# Real cgroups of the machine's version, below the test's own. They are removed after the test.
module Cgroups
  MEGABYTE = 1 << 20
  TOP = "/sys/fs/cgroup"
  VERSION = File.exist?("#{TOP}/cgroup.controllers") ? 2 : 1
  MEMORY_LIMIT = VERSION == 2 ? "memory.max" : "memory.limit_in_bytes"
  MEMORY_USAGE = VERSION == 2 ? "memory.current" : "memory.usage_in_bytes"

  def teardown
    super
    @cgroups&.reverse_each do |folder|
      wait_until("#{folder} is empty") { File.read("#{folder}/cgroup.procs").empty? }
      Dir.rmdir(folder)
    end
  end

  # Its folder. The name has a backslash, as many of systemd's do.
  def new_cgroup(controller, parent = own_cgroup(controller))
    File.write("#{parent}/cgroup.subtree_control", "+#{controller}") if VERSION == 2
    folder = File.join(parent, "memattach\\x2d#{SecureRandom.hex(4)}")
    Dir.mkdir(folder)
    (@cgroups ||= []) << folder
    folder
  end

  # A command that runs another in the cgroup.
  def inside(cgroup) = ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', cgroup]

  # The same, with namespaces of its own for cgroups and mounts, as a container has.
  def in_container(cgroup, mounted: true)
    kind = VERSION == 2 ? "cgroup2" : "cgroup -o #{cgroup.split('/')[4]}"
    steps = ["umount -R #{TOP}"]
    steps << "mount -t #{kind} none #{TOP}" if mounted
    [*inside(cgroup), "unshare", "--cgroup", "--mount", "sh", "-c",
     [*steps, 'exec "$@"'].join(" && "), "sh"]
  end

  def leave_memory(cgroup, megabytes, limit: MEMORY_LIMIT)
    used = File.read("#{cgroup}/#{MEMORY_USAGE}").to_i
    File.write("#{cgroup}/#{limit}", used + (megabytes * MEGABYTE))
  end

  private

  # In version 2, only the root cgroup can both hold a process and limit its children.
  def own_cgroup(controller)
    hierarchy = VERSION == 2 ? "" : controller
    path = File.read("/proc/self/cgroup")[/^\d+:#{hierarchy}:(.*)/, 1]
    folder = File.join(TOP, hierarchy, path.to_s)
    usable = path && File.writable?(folder) &&
             (VERSION == 1 || File.read("#{folder}/cgroup.subtree_control").include?(controller))
    usable ? folder : skip("no #{controller} cgroup can be made below the test's own")
  end
end
