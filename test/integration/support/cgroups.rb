# frozen_string_literal: true

require "securerandom"

# Real cgroups of version 1, below the test's own. They are removed after the test.
module Cgroups
  MEGABYTE = 1 << 20

  def teardown
    super
    @cgroups&.reverse_each do |folder|
      wait_until("#{folder} is empty") { File.read("#{folder}/cgroup.procs").empty? }
      Dir.rmdir(folder)
    end
  end

  # Its folder. The name has a backslash, as many of systemd's do.
  def new_cgroup(controller, parent = own_cgroup(controller))
    folder = File.join(parent, "memattach\\x2d#{SecureRandom.hex(4)}")
    Dir.mkdir(folder)
    (@cgroups ||= []) << folder
    folder
  end

  # A command that runs another in the cgroup.
  def inside(cgroup) = ["sh", "-c", 'echo 0 > "$0/cgroup.procs" && exec "$@"', cgroup]

  # The same, with namespaces of its own for cgroups and mounts, as a container has.
  def in_container(cgroup, mounted: true)
    steps = ["umount -R /sys/fs/cgroup"]
    steps << "mount -t cgroup -o #{cgroup.split('/')[4]} none /sys/fs/cgroup" if mounted
    [*inside(cgroup), "unshare", "--cgroup", "--mount", "sh", "-c",
     [*steps, 'exec "$@"'].join(" && "), "sh"]
  end

  def leave_memory(cgroup, megabytes)
    used = File.read("#{cgroup}/memory.usage_in_bytes").to_i
    File.write("#{cgroup}/memory.limit_in_bytes", used + (megabytes * MEGABYTE))
  end

  private

  def own_cgroup(controller)
    path = File.read("/proc/self/cgroup")[/^\d+:#{controller}:(.*)/, 1]
    folder = "/sys/fs/cgroup/#{controller}#{path}"
    skip "no #{controller} cgroup of version 1 can be made" unless path && File.writable?(folder)
    folder
  end
end
