# frozen_string_literal: true

require "fileutils"
require "minitest"
require "open3"
require "tmpdir"
require_relative "target"

# A running fixtures/classic, which stands in for Ruby 1.8.7.
class ClassicTarget < Target
  # Whether the runtime is a library, and the compiler's flags.
  BUILDS = {
    "one executable" => [false, %w[-O2 -fno-pie -no-pie]],
    "a library with a PLT" => [true, %w[-O2]],
    "a library with only a GOT" => [true, %w[-O3 -fno-plt]],
    "Enterprise Edition" => [false, %w[-O2 -DENTERPRISE]],
    "no optimisation" => [false, %w[-O0]]
  }.freeze

  FOLDER = Dir.mktmpdir("memattach").tap { |folder| Minitest.after_run { FileUtils.rm_rf(folder) } }

  # The folder that has `ruby`, and perhaps the `libruby.so` that it loads from beside itself.
  def self.built(name)
    (@built ||= {})[name] ||= Dir.mktmpdir("build", FOLDER).tap { build(*BUILDS.fetch(name), _1) }
  end

  def self.build(shared, flags, folder)
    runtime = %w[classes.c gc.c]
    if shared
      compile("#{folder}/libruby.so", *runtime, *flags, "-shared", "-fPIC")
      runtime = ["-L#{folder}", "-lruby", "-Wl,-rpath,$ORIGIN"]
    end
    compile("#{folder}/ruby", "program.c", *runtime, *flags, "-rdynamic", "-ldl")
  end

  def self.extension
    @extension ||= compile("#{FOLDER}/extension.so", "extension.c", "-O2", "-shared", "-fPIC")
  end

  def self.compile(output, *arguments)
    messages, status = Open3.capture2e("cc", *arguments, "-o", output, chdir: "#{FIXTURES}/classic")
    status.success? ? output : raise(Failure, messages)
  end

  def initialize(folder) = super(self.class.extension, ruby: "#{folder}/ruby")

  # Keeps it allocating during the block, and gives the number of objects that it found damaged.
  def churning
    request(:churn)
    yield
    call(:stop).tap { answer }
  end
end
