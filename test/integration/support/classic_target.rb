# frozen_string_literal: true

require_relative "compiled"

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

  # The folder that has `ruby`, and perhaps the `libruby.so` that it loads from beside itself.
  def self.built(name)
    shared, flags = BUILDS.fetch(name)
    folder = name.tr(" ", "-")
    runtime = %w[classic/classes.c classic/gc.c]
    if shared
      Compiled.file("#{folder}/libruby.so", "cc", *runtime, *flags, "-shared", "-fPIC")
      runtime = ["-L#{Compiled::FOLDER}/#{folder}", "-lruby", "-Wl,-rpath,$ORIGIN"]
    end
    File.dirname(Compiled.file("#{folder}/ruby", "cc", "classic/program.c", *runtime, *flags,
                               "-rdynamic", "-ldl"))
  end

  def initialize(folder)
    super(Compiled.library("classic/extension.c", "-O2"), ruby: "#{folder}/ruby")
  end

  # Keeps it allocating during the block, and gives the number of objects that it found damaged.
  def churning
    request(:churn)
    yield
    call(:stop).tap { answer }
  end
end
