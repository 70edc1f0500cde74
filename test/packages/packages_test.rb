# frozen_string_literal: true

require "etc"
require_relative "../integration/support/live_test"
require_relative "../integration/support/scraping"
require_relative "../integration/support/tmux"

# Each way to install memattach, made from a fresh clone that is gone by the time they are tried.
module Packages
  module_function

  def shell(*command, **options)
    out, status = Open3.capture2e(*command, **options)
    raise "#{command.join(' ')}: #{status}\n#{out}" unless status.success?

    out
  end

  def folder
    @folder ||= Dir.mktmpdir("memattach").tap do |path|
      Minitest.after_run { FileUtils.rm_rf(path) }
      make_all(path, "#{path}/a clone")
    end
  end

  def make_all(path, clone)
    shell("git", "clone", "--quiet", File.expand_path("../..", __dir__), clone)
    build(clone, "build")
    FileUtils.cp("#{clone}/build/memattach", "#{path}/built")
    shell("cmake", "--install", "build", "--prefix", "#{path}/prefix", chdir: clone)
    shell("cpack", "-B", path, chdir: "#{clone}/build")
    build(clone, "build-static", "-DMEMATTACH_STATIC=ON")
    shell("strip", "-o", "#{path}/static", "#{clone}/build-static/memattach")
    FileUtils.rm_rf(clone)
  end

  def build(clone, name, *flags)
    shell("cmake", "-B", name, "-DBUILD_TESTING=OFF", *flags, chdir: clone)
    shell("cmake", "--build", name, "--parallel", Etc.nprocessors.to_s, chdir: clone)
  end
end

class PackagesTest < LiveTest
  include Scraping

  FILES = %w[bin/memattach share/man/man1/memattach.1.gz share/doc/memattach/docs/install.md
             share/bash-completion/completions/memattach lib/systemd/system/memattach.service
             share/doc/memattach/examples/alerts.yaml share/doc/memattach/examples/daemonset.yaml
             share/doc/memattach/licences/d3-flame-graph].freeze

  def test_a_build_from_a_fresh_clone
    assert_profiles start_target("idle.rb"), "#{Packages.folder}/built"
  end

  def test_cmake_install
    prefix = "#{Packages.folder}/prefix"
    [*FILES, "share/zsh/site-functions/_memattach"].each { assert_path_exists "#{prefix}/#{_1}" }
    assert_match(/^NAME\n/, Packages.shell("man", "-M", "#{prefix}/share/man", "memattach"))
    assert_profiles start_target("idle.rb"), "#{prefix}/bin/memattach"
  end

  def test_systemd_accepts_the_unit
    prefix = "#{Packages.folder}/prefix"
    unit = File.read("#{prefix}/lib/systemd/system/memattach.service")
    File.write("#{scratch}/memattach.service", unit.sub("ExecStart=") { "#{_1}#{prefix}/bin/" })
    out = Packages.shell("systemd-analyze", "verify", "--man=no", "#{scratch}/memattach.service")
    refute_match(/memattach/, out) # The machine's other units may have some.
  end

  def test_the_deb
    deb, = Dir["#{Packages.folder}/memattach_*_amd64.deb"]
    depends = Packages.shell("dpkg-deb", "--field", deb, "Depends")
    %w[libc6 libelf libcapstone libncursesw libmicrohttpd].each { assert_includes depends, _1 }
    assert_match(/^Inst memattach /, Packages.shell("apt-get", "install", "--simulate", deb))

    dpkg = ["dpkg", "--root=#{scratch}", "--log=#{File::NULL}", "--force-depends"]
    Packages.shell(*dpkg, "--install", deb)
    [*FILES, "share/zsh/vendor-completions/_memattach"].each do |file|
      assert_path_exists "#{scratch}/usr/#{file}"
    end
    assert_profiles start_target("idle.rb"), "#{scratch}/usr/bin/memattach"
    Packages.shell(*dpkg, "--purge", "memattach")
    refute_path_exists "#{scratch}/usr"
  end

  def test_the_static_binary_needs_no_library
    headers = Packages.shell("readelf", "--program-headers", "#{Packages.folder}/static")
    assert_match(/LOAD/, headers)
    refute_match(/INTERP|DYNAMIC/, headers)
  end

  def test_the_static_binary_listens
    watch = own(Child.new("#{Packages.folder}/static", "watch", "-p", start_target("idle.rb").pid,
                          "-o", scratch, "--listen", "localhost:0"))
    @port = watch.await(/listening on .*:(\d+)/)[1].to_i
    assert_equal 1, metric("processes")
    assert_equal "200", request("/debug/pprof/heap").code
  end

  def test_the_static_binary_in_a_bare_root
    target, inside = start_in_bare_root
    assert_profiles target, *inside, "/tmp/memattach"
    target.evaluate("$kept = Array.new(50) { Widget.new }; 1")
    holders = Packages.shell(*inside, "/tmp/memattach", "why", "Widget", "-p", target.pid.to_s)
    assert_includes holders, "$kept"
  end

  def test_the_static_binarys_live_view_without_terminfo_or_locales
    target, inside = start_in_bare_root
    terminal = own(Tmux.new(scratch))
    terminal.type("#{inside.shelljoin} /tmp/memattach -p #{target.pid}")
    terminal.await(/^q finish/)
    target.call(:make, 1234)
    assert_predicate terminal.await(/Ruby 3\.3.*^>[^\n]* 1,234 .*Widget/m), :ascii_only?
    terminal.press("Down")
    terminal.await(/row 2 of/)
    terminal.press("q")
    terminal.await(/was restored.*#{Tmux::PROMPT}/m)
    assert_equal "0", terminal.ask("alternate_on")
  end

  private

  def assert_profiles(target, *program)
    before = fingerprint(target)
    out = "#{scratch}/profile.json"
    profiler = own(Child.new(*program, "-p", target.pid, "-f", "json", out:, chdir: "/"))
    profiler.await(/^memattach: attached/)
    target.call(:make, 1234)
    profiler.signal("INT")
    assert_predicate profiler.wait, :success?, profiler.errors
    report = JSON.parse(File.read(out))
    assert_equal 1234, count(report, class: "Widget")
    assert_consistent report
    assert_untouched before, target
  end

  # The target, and a command that enters its root. Private mounts keep the root unchanged.
  def start_in_bare_root
    root = ENV.fetch("MEMATTACH_BARE_ROOT")
    assert_empty Dir["#{root}/usr/lib/*/lib{elf,capstone,jansson,protobuf-c,ncurses}*"]
    script = <<~SH
      cd #{root.shellescape}
      for empty in tmp sys usr/share/terminfo usr/lib/locale; do mount -t tmpfs none $empty; done
      mount -t proc none proc
      mkdir -p sys/fs/cgroup
      mount --rbind /sys/fs/cgroup sys/fs/cgroup # A snapshot must see the memory limits.
      cp #{Packages.folder.shellescape}/static tmp/memattach
      cp "$2" "$3" tmp
      exec chroot . ruby /tmp/target.rb /tmp/idle.rb
    SH
    target = start_target("idle.rb", through: ["unshare", "--mount", "sh", "-ec", script, "-"])
    [target, ["nsenter", "--target", target.pid.to_s, "--mount", "--root", "--wd"]]
  end
end
