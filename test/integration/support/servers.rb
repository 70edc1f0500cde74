# frozen_string_literal: true

require "etc"
require "fileutils"
require "socket"
require_relative "child"

# Real servers, each with its data in a folder, on a port of 127.0.0.1.
module Servers
  # They will not run as root.
  AS_USER = Process.euid.zero? ? %w[setpriv --reuid 65534 --regid 65534 --clear-groups] : []

  module_function

  # A socket stays bound to the port without listening. The kernel then gives the port to no other
  # test, and a server can still bind it, as all of them set SO_REUSEADDR.
  def free_port
    socket = Socket.new(:INET, :STREAM)
    socket.setsockopt(:SOCKET, :REUSEADDR, true)
    socket.bind(Addrinfo.tcp("127.0.0.1", 0))
    (@reservations ||= []) << socket
    socket.local_address.ip_port
  end

  def postgres(folder, port)
    programs = Dir["/usr/lib/postgresql/*/bin"].max_by { _1[/\d+/].to_i }
    prepare(folder, "#{programs}/initdb", "--no-sync", "--auth=trust", "--username=tester",
            "--locale=C", "data")
    start(folder, /ready to accept connections/, "#{programs}/postgres", "-D", "data", "-F",
          "-k", "", "-h", "127.0.0.1", "-p", port.to_s)
  end

  def mariadb(folder, port)
    options = %W[--no-defaults --datadir=#{folder}/data --innodb-log-file-size=4M
                 --innodb-buffer-pool-size=16M --innodb-use-native-aio=0
                 --bind-address=127.0.0.1 --port=#{port}]
    prepare(folder, "mkdir", "data")
    start(folder, /ready for connections/, "/usr/sbin/mariadbd", *options,
          "--skip-grant-tables", "--socket=#{folder}/socket", "--pid-file=#{folder}/pid")
  end

  def memcached(folder, port)
    prepare(folder, "true")
    start(folder, /server listening/, "memcached", "-vv", "-l", "127.0.0.1", "-p", port.to_s)
  end

  def redis(folder, port)
    prepare(folder, "true")
    start(folder, /Ready to accept/, "sh", "-c",
          "exec redis-server --bind 127.0.0.1 --port #{port} --save '' >&2")
  end

  def prepare(folder, *command)
    FileUtils.mkdir_p(folder, mode: 0o777)
    child = Child.new(*AS_USER, *command, chdir: folder)
    raise Waiting::Failure, child.errors unless child.wait.success?
  ensure
    child&.close
  end

  def start(folder, ready, *command)
    Child.new(*AS_USER, *command, chdir: folder).tap do |server|
      server.await(ready)
    rescue Waiting::Failure
      server.close
      raise
    end
  end
end
