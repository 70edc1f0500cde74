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
  def compiler = musl? ? %w[musl-gcc -Wl,--eh-frame-hdr] : "cc"

  def include_flags
    @include_flags ||= ask("require('rbconfig') && " \
                           "RbConfig::CONFIG.values_at('rubyhdrdir', 'rubyarchhdrdir').join(':')")
                       .split(":").map { "-I#{_1}" }
  end

  # `name` is YJIT or ZJIT, which a build may leave out.
  def jit?(name)
    IO.popen([path, "--disable-gems", "--#{name.downcase}", "-e", "print RubyVM::#{name}.enabled?"],
             err: File::NULL, &:read) == "true"
  end
end

# What tests profile unless they name another. MEMATTACH_TEST_SYSTEM_RUBY stands in for it.
SYSTEM_RUBY = TestRuby.new("system", ENV.fetch("MEMATTACH_TEST_SYSTEM_RUBY", RbConfig.ruby))
RUBIES = [SYSTEM_RUBY] + ENV.fetch("MEMATTACH_TEST_RUBIES", "").split(":").map do |path|
  TestRuby.new(File.basename(File.expand_path("../..", path)), path)
end
