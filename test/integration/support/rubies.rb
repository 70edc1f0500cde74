# frozen_string_literal: true

require "rbconfig"

# A Ruby to profile: the one that runs the tests, or one from MEMATTACH_TEST_RUBIES.
TestRuby = Struct.new(:name, :path) do
  def version = @version ||= ask("RUBY_VERSION")
  def since?(series) = Gem::Version.new(version) >= Gem::Version.new(series)
  def ask(expression) = IO.popen([path, "--disable-gems", "-e", "print(#{expression})"], &:read)
  def to_s = path
end

SYSTEM_RUBY = TestRuby.new("system", RbConfig.ruby)
RUBIES = [SYSTEM_RUBY] + ENV.fetch("MEMATTACH_TEST_RUBIES", "").split(":").map do |path|
  TestRuby.new(File.basename(File.expand_path("../..", path)), path)
end
