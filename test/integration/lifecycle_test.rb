# frozen_string_literal: true

require_relative "support/safety_test"

# Targets that fork, exec, exit or lose their files while they are profiled.
class LifecycleTest < SafetyTest
  on_each_ruby "a forked child is inert and gets restored" do |ruby|
    target = start_target("family.rb", ruby:)
    before = fingerprint(target, descriptors: false) # Ruby 2.5 makes new pipes after a fork.
    child = nil
    report = profile(target) do
      target.call(:start_child, log)
      child = offspring
      assert_patched before, child
      make_orphans(child)
      target.call(:make, 100)
    end
    assert_equal [100, 0], [count(report, class: "Widget"), count(report, class: "Orphan")]
    [target, child].each { assert_untouched before, _1, descriptors: false }
    make_orphans(child)
  end

  def test_a_daemon_is_restored_when_its_parent_exits
    target = start_target("family.rb")
    before = fingerprint(target, descriptors: false)
    profiler = attach(target)
    target.call(:make, 100)
    target.request(:daemonise, log)
    report = profiler.report
    assert_equal [100, "exited"], [count(report, class: "Widget"), report["ending"]]
    assert_untouched before, offspring, descriptors: false
    make_orphans(offspring)
  end

  def test_subprocesses_follows_a_daemon
    target = start_target("family.rb")
    profiler = attach(target, "-s")
    target.request(:daemonise, log)
    wait_until("the daemon is profiled") { profiled?(offspring) }
    make_orphans(offspring)
    assert_equal 700, count(profiler.finish, class: "Orphan")
  end

  def test_subprocesses_of_a_wrapper_that_is_not_ruby
    target = start_target("idle.rb", through: ["sh", "-c", '"$@"; exit', "sh"])
    wrapper = target.evaluate("Process.ppid")
    assert_equal 100, count(profile(wrapper, "-s") { target.call(:make, 100) }, class: "Widget")
    assert_fails(/no Ruby descendant/, "-s", "-p", own(Child.new("sleep", "600")).pid)
  end

  def test_the_children_of_a_target_whose_profiler_died
    target = start_target("family.rb")
    before = fingerprint(target, descriptors: false)
    abandon(target)
    target.call(:start_child, log)
    make_orphans(offspring)
    assert_match(/also restored 1 /, detach(target))
    [target, offspring].each { assert_untouched before, _1, descriptors: false }
  end

  def test_a_forked_child_can_be_profiled_while_its_parent_is
    target = start_target("family.rb")
    parent = profile(target) do
      target.call(:start_child, log)
      assert_equal 700, count(profile(offspring) { make_orphans(offspring) }, class: "Orphan")
      target.call(:make, 100)
    end
    assert_equal [100, 0], [count(parent, class: "Widget"), count(parent, class: "Orphan")]
  end

  def test_cycles_on_a_target_that_forks_without_pause
    target = start_target("family.rb")
    before = fingerprint(target, descriptors: false)
    target.call(:keep_forking)
    [[], ["-s"]].cycle(5) do |arguments|
      profile(target, *arguments) { assert target.call(:forking?) }
      assert_untouched before, target, descriptors: false
    end
  end

  on_each_ruby "the profile is written when the target exits" do |ruby|
    target = start_target("idle.rb", ruby:)
    profiler = attach(target)
    target.call(:make, 3000)
    assert_predicate target.quit, :success?, target.errors
    report = profiler.report
    assert_equal [3000, "exited", []],
                 [count(report, class: "Widget"), report["ending"], warnings(report)]
  end

  def test_the_profile_is_written_when_the_target_is_killed
    target = start_target("disturbed.rb")
    profiler = attach(target)
    target.call(:start_allocating)
    target.call(:allocating?)
    target.signal("KILL")
    report = profiler.report
    assert_equal "exited", report["ending"]
    assert_operator count(report, class: "Widget"), :>=, 1000
  end

  def test_an_exec_ends_the_profile_and_the_new_program_is_left_alone
    target = start_target("idle.rb")
    profiler = attach(target)
    target.call(:make, 3000)
    target.request(:exec, SYSTEM_RUBY, "#{FIXTURES}/target.rb", target.file)
    target.answer
    before = fingerprint(target)
    target.call(:make, 5)
    report = profiler.report
    assert_equal [3000, []], [count(report, class: "Widget"), warnings(report)]
    assert_match(/exec/, report["ending"])
    assert_untouched before, target
  end

  def test_a_target_that_execs_again_and_again_is_not_harmed
    script = "#{scratch}/again.rb"
    File.write(script, "Thread.new { sleep }; sleep rand / 10; exec #{SYSTEM_RUBY.path.dump}, $0")
    target = own(Child.new(SYSTEM_RUBY, script))
    attaches = 0
    wait_until("15 attaches have met it") do
      _, err, status = memattach("-p", target.pid, "-d", 0.03)
      assert status&.zero? || err.include?("unchanged"), err
      assert_nil target.status, target.errors
      (attaches += err.scan("attached to").size) >= 15
    end
  end

  def test_ruby_is_deleted_or_replaced_on_disk
    library = SYSTEM_RUBY.ask("File.read('/proc/self/maps')")[%r{/\S*/libruby\S*}]
    not_applicable "the system's Ruby is linked statically" unless library
    soname = SYSTEM_RUBY.ask("require('rbconfig') && RbConfig::CONFIG['LIBRUBY_SONAME']")
    copies = ["#{scratch}/ruby", "#{scratch}/#{soname}"]
    [SYSTEM_RUBY.path, library].zip(copies) { |from, to| FileUtils.cp(from, to, preserve: true) }
    # A relocatable Ruby would look for its standard library beside the copy.
    env = { "LD_LIBRARY_PATH" => scratch, "RUBYLIB" => SYSTEM_RUBY.ask("$LOAD_PATH.join(':')") }
    target = start_target("idle.rb", ruby: copies.first, env:)
    FileUtils.rm(copies)
    refute_empty fingerprint(target).grep(/libruby.* \(deleted\)/)
    assert_profiles target
    copies.each { FileUtils.cp("/bin/true", _1) }
    assert_profiles target
  end

  private

  def log = "#{scratch}/log"
  def logged = File.exist?(log) ? File.readlines(log) : []
  def offspring = wait_until("the child is up") { logged.first }.to_i

  def make_orphans(pid)
    earlier = logged.size
    Process.kill("USR1", pid)
    wait_until("the child has done its work") { logged.size > earlier }
  end
end
