# frozen_string_literal: true

require "fileutils"
require "minitest"
require "open3"
require "tmpdir"
require_relative "target"

# Fixtures in C and C++, each compiled once. test/run gives all test files the same folder.
module Compiled
  FOLDER = ENV.fetch("MEMATTACH_TEST_COMPILED") do
    Dir.mktmpdir("memattach").tap { |folder| Minitest.after_run { FileUtils.rm_rf(folder) } }
  end
  File.chmod(0o755, FOLDER) # Some targets run as other users.

  module_function

  # The path of a shared library. With `ruby`, it is for that Ruby to load.
  def library(source, *flags, ruby: nil)
    compiler = source.end_with?(".c") ? ruby&.compiler || "cc" : %w[c++ -std=c++17]
    name = "#{ruby&.name || 'host'}/#{File.basename(source, '.*')}.so"
    file(name, *compiler, "-w", "-shared", "-fPIC", *ruby&.include_flags, source, *flags)
  end

  # The path of what the command makes. Its sources are relative to fixtures/.
  def file(name, *command)
    path = "#{FOLDER}/#{name}"
    FileUtils.mkdir_p(File.dirname(path))
    File.open("#{path}.lock", "w") do |lock|
      lock.flock(File::LOCK_EX)
      next if File.exist?(path)

      messages, status = Open3.capture2e(*command, "-o", path, chdir: FIXTURES)
      raise Waiting::Failure, messages unless status.success?
    end
    path
  end
end
