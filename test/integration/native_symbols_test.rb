# frozen_string_literal: true

require_relative "support/native_case"

# A stripped extension has names again once its debug file is installed.
class NativeSymbolsTest < NativeCase
  def build(name, *flags)
    source = Compiled.file("symbols/#{name}.so", "cc", "-w", "-shared", "-fPIC", "-O2",
                           "-Wl,--build-id", *SYSTEM_RUBY.include_flags, *flags, "native/leaker.c")
    system("objcopy", "--only-keep-debug", source, "#{scratch}/#{name}.debug", exception: true)
    source
  end

  def functions_of_leak
    target = start_target("native/leaks.rb", flags: ["-I", scratch])
    report = profile(target, "--native") { target.call(:leak_steadily, 5) }
    report["native"].select { _1["library"] == "leaker.so" }.map { _1["function"] }.uniq
  end

  def test_only_the_debug_file_of_the_same_build_is_read
    build("other", "-O1")
    system("objcopy", "--strip-all", "--add-gnu-debuglink=#{scratch}/own.debug", build("own"),
           "#{scratch}/leaker.so", exception: true)
    assert_equal ["leak"], functions_of_leak

    FileUtils.cp("#{scratch}/other.debug", "#{scratch}/own.debug")
    assert_match(/\A0x\h+\z/, functions_of_leak.join)
  end
end
