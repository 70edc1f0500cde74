# frozen_string_literal: true

require "rbconfig"

# A Ruby to profile: the one that runs the tests, or one from MEMATTACH_TEST_RUBIES.
TestRuby = Struct.new(:name, :path) do
  def version = @version ||= ask("RUBY_VERSION")
  def since?(series) = Gem::Version.new(version) >= Gem::Version.new(series)
  def ask(expression) = IO.popen([path, "--disable-gems", "-e", "print(#{expression})"], &:read)
  def platform = @platform ||= ask("RUBY_PLATFORM")
  def musl? = platform.end_with?("musl")
  def to_s = path

  # The command that compiles C into a library which this Ruby can load.
  def compiler = [*(musl? ? %w[musl-gcc -Wl,--eh-frame-hdr] : "cc"), *library_flags]

  def library_flags
    headers = ask("require('rbconfig') && " \
                  "RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir').join(':')")
    ["-shared", "-fPIC", *headers.split(":").map { "-I#{_1}" }]
  end
end

# What tests profile unless they name another. MEMATTACH_TEST_SYSTEM_RUBY stands in for it.
SYSTEM_RUBY = TestRuby.new("system", ENV.fetch("MEMATTACH_TEST_SYSTEM_RUBY", RbConfig.ruby))
RUBIES = [SYSTEM_RUBY] + ENV.fetch("MEMATTACH_TEST_RUBIES", "").split(":").map do |path|
  TestRuby.new(File.basename(File.expand_path("../..", path)), path)
end
