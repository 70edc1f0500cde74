# frozen_string_literal: true

require "shellwords"
require_relative "support/safety_test"

# Finding, examining and refusing targets: no -p, `list`, `check` and the errors.
class ChoosingTest < SafetyTest
  TITLES = ["web (1) S 2 ) worker", "sidekiq 7.1 [0 of 5 busy]", "\e[2Ja\nb\"", ""].freeze
  OWN_NAMESPACE = %w[unshare --user --map-root-user --pid --fork --mount-proc --kill-child].freeze

  def test_no_such_process
    gone = own(Child.new("true")).tap(&:wait).pid
    [[], ["detach"]].each { assert_fails(/there is no process #{gone}/, *_1, "-p", gone) }
  end

  def test_a_zombie
    zombie = own(Child.new("true"))
    wait_until("it has exited") { states(zombie) == ["Z"] }
    assert_fails(/has exited/, "-p", zombie.pid)
  end

  def test_not_ruby
    sleeper = own(Child.new("sh", "-c", "echo up >&2; read line", in: (@pipe = IO.pipe).first))
    sleeper.await(/up/)
    assert_refuses sleeper, /not a Ruby process.*unchanged/
    assert_match(/already clean/, detach(sleeper))
  end

  def test_a_thread
    target = start_target("idle.rb")
    id = target.evaluate("Thread.new { sleep }; sleep 0.01; Dir.children('/proc/self/task')")
               .map(&:to_i).find { _1 != target.pid }
    assert_fails(/is a thread of process #{target.pid}/, "-p", id)
  end

  def test_an_unknown_version
    target = start_target("idle.rb")
    overwrite(target, "ruby_version", "9")
    assert_refuses target, /runs Ruby 9\..*newer memattach.*unchanged/
  end

  def test_a_build_whose_code_is_not_understood
    target = start_target("idle.rb")
    overwrite(target, "rb_gc_count", "\xCC".b)
    assert_refuses target, /cannot profile.*unchanged/
  end

  def test_bad_usage_and_an_unwritable_output_change_nothing
    target = start_target("idle.rb")
    before = fingerprint(target)
    assert_refuses target, /cannot write/, "-o", "#{scratch}/missing/profile.json"
    assert_equal 2, memattach("-p", target.pid, "--bogus").last
    assert_untouched before, target
  end

  def test_one_bad_process_among_several_stops_all
    target = start_target("idle.rb")
    assert_refuses target, /not a Ruby process/, "-p", own(Child.new("sleep", "600")).pid
  end

  def test_a_process_named_twice_is_profiled_once
    target = start_target("idle.rb")
    assert_profiles target, "-p", target.pid
  end

  def test_odd_titles
    TITLES.each do |title|
      target = start_target("idle.rb")
      target.evaluate("$0 = #{title.dump}; File.write('/proc/self/comm', #{title.dump})")
      assert_equal "clean", state_of(target)
      assert_profiles target
      refute_match(/\e/, memattach("list").first + memattach("-p", target.pid, "-d", 0.01).first)
    end
  end

  def test_list_tells_who_is_patched
    target = start_target("idle.rb")
    assert_equal [SYSTEM_RUBY.version, false, nil], listed(target)
    profiler = attach(target)
    assert_equal [SYSTEM_RUBY.version, true, profiler.pid], listed(target)
    assert_equal "patched by #{profiler.pid}", state_of(target)
    profiler.close
    assert_equal [SYSTEM_RUBY.version, true, nil], listed(target)
    assert_equal "patched", state_of(target)
  end

  def test_without_a_pid_and_no_ruby
    assert_fails(/no Ruby process is visible/, "-d", 0.01, through: among_rubies(0))
  end

  def test_without_a_pid_and_one_ruby
    out, err, status = memattach("--duration", 0.01, "--top", 20, through: among_rubies(1))
    assert_equal 0, status, err
    assert_match(/only visible Ruby process is \d+: sleeper\n.*attached/, err)
    assert_match(/was restored/, out)
  end

  def test_without_a_pid_and_several_rubies
    out, err, status = memattach("-d", 0.01, through: among_rubies(2))
    assert_equal [2, "", 2], [status, out, err.scan(/\d+  sleeper/).size], err
  end

  on_each_ruby "check names the very bytes that an attach patches" do |ruby|
    target = start_target("idle.rb", ruby:)
    before = fingerprint(target)
    out, err, status = memattach("check", "-p", target.pid, "-f", "json")
    assert_equal 0, status, err
    assert_untouched before, target
    finding = JSON.parse(out)
    assert_equal [true, ruby.version], [finding["ready"], finding["ruby"]["version"]]

    sites = finding["sites"].map { _1["offset"] }
    changed = changed_offsets(target, finding["ruby"]["path"])
    assert_equal sites, changed.map { |offset| sites.select { _1 <= offset }.max }.uniq
    assert(changed.all? { |offset| sites.any? { (0..7).cover?(offset - _1) } })
  end

  def test_check_tells_what_stands_in_the_way_and_leaves_it_there
    target = start_target("idle.rb")
    abandon(target)
    before = fingerprint(target)
    out, _, status = memattach("check", "-p", target.pid)
    assert_equal 1, status
    assert_match(/runs Ruby #{SYSTEM_RUBY.version}.*would be refused: it has the patches/m, out)
    assert_untouched before, target
  end

  private

  def overwrite(target, symbol, bytes)
    address = target.evaluate("require 'fiddle'; Fiddle::Handle::DEFAULT[#{symbol.dump}]")
    File.open("/proc/#{target.pid}/mem", "r+b") { _1.pwrite(bytes, address) }
  end

  def listed(target)
    entry = JSON.parse(memattach("list", "-f", "json").first).find { _1["pid"] == target.pid }
    [entry["ruby"]["version"], entry["patched"], entry["profiler"]]
  end

  def state_of(target)
    memattach("list").first[/^ *#{target.pid} .*?(clean|patched( by \d+)?)/, 1]
  end

  # Starts memattach where it sees these Rubies and no others.
  def among_rubies(count)
    sleeper = [SYSTEM_RUBY.path, "-e", "$0 = 'sleeper'; puts; $stdout.flush; sleep"].shelljoin
    [*OWN_NAMESPACE, "bash", "-c", "#{"read < <(#{sleeper}); " * count}\"$@\"; exit", "bash"]
  end

  # Of the bytes of code that differ while attached, as objdump would show their addresses.
  def changed_offsets(target, path)
    maps = File.readlines("/proc/#{target.pid}/maps").select { _1.end_with?(" #{path}\n") }
    bias = File.binread(path, 1, 16) == "\x03" ? maps.first.hex : 0
    first, last = maps.grep(/ r-xp /).first.scan(/\h+/).first(2).map(&:hex)
    read = -> { File.binread("/proc/#{target.pid}/mem", last - first, first) }
    original = read.call
    patched = nil
    profile(target) { patched = read.call }
    pages = (0...original.size).step(4096).map { _1...(_1 + 4096) }
    pages.reject { original[_1] == patched[_1] }.flat_map(&:to_a)
         .reject { original.getbyte(_1) == patched.getbyte(_1) }.map { _1 + first - bias }
  end
end
