# frozen_string_literal: true

require_relative "support/cgroups"
require_relative "support/safety_test"
require_relative "support/watching"

# What is an incident, and what one says.
class WatchTest < SafetyTest
  include Cgroups
  include Watching

  on_each_build "a jump that is gone at once is one incident" do |ruby|
    target = start_jobs(ruby:)
    before = fingerprint(target)
    watch = watch(target)
    target.call(:export, 200)
    incidents = watch.finish
    assert_equal ["jump"], triggers(incidents)
    assert_cause incidents.first, "ExportJob", "the export", 200
    rise = incidents.first["rss_peak_bytes"] - incidents.first["rss_before_bytes"]
    assert_in_epsilon 200 * MEGABYTE, rise, 0.3
    assert_untouched before, target
  end

  %w[strings arrays hashes].each do |kind|
    on_each_build "a tenth of the bytes is within a fifth in a loop of #{kind}" do |ruby|
      assert_pair_within_a_fifth ruby, kind, 500
    end
  end

  # A watch begins with wide gaps, and each of those samples is a fifth of the Hashes here.
  on_each_build "the first samples of a size count no more than their share",
                since: "3.3", needs: "Hashes in large slots" do |ruby|
    assert_pair_within_a_fifth ruby, "hashes", 150
  end

  # After a larger jump, the kernel's own record of the highest RSS tells nothing.
  def test_a_jump_while_memattach_is_stopped_counts
    target = start_jobs.tap { _1.call(:export, 200) }
    watch = watch(target)
    while_stopped(watch) { target.call(:export, 120) }
    assert_cause watch.await_incident, "ExportJob", "the export", 120
  end

  def test_memory_that_is_never_touched_is_no_jump
    target = start_jobs
    watch = watch(target)
    target.evaluate("KEPT << String.new(capacity: 500 * MEGABYTE); nil")
    assert_empty watch.finish
  end

  def test_a_job_that_rises_in_steps_is_one_incident_and_is_under_way
    target = start_jobs
    watch = watch(target)
    target.call(:start_slow_job)
    target.call(:step, 80)
    assert_cause watch.await_incident, "SlowJob", "the step", 80
    target.call(:step, 80)
    incidents = watch.finish
    assert_equal 1, incidents.size
    assert_cause incidents.first, "SlowJob", "the step", 160
    assert_equal [%w[job SlowJob]],
                 incidents.first["under_way"].map { _1.values_at("kind", "name") }
  end

  def test_a_second_jump_has_only_its_own_bytes
    target = start_jobs
    watch = watch(target)
    target.call(:keep, 200)
    assert_cause watch.await_incident, nil, "the export", 200
    target.call(:keep, 120)
    assert_cause watch.finish.fetch(1), nil, "the export", 120
  end

  def test_loading_code_in_a_new_process_is_no_incident
    target = start_jobs
    watch = watch(target)
    File.write("#{scratch}/tables.rb", "TABLES = Array.new(120) { 't' * MEGABYTE }")
    target.call(:load_code, "#{scratch}/tables.rb")
    assert_empty watch.finish
  end

  def test_memory_of_a_c_library_is_not_blamed_on_a_line
    target = start_jobs
    target.evaluate("require 'fiddle'")
    watch = watch(target)
    target.evaluate(<<~RUBY)
      libc = Fiddle.dlopen(nil)
      word = Fiddle::TYPE_LONG
      Fiddle::Function.new(libc["mmap"], [word] * 6, word).call(0, 100 << 20, 3, 0x8022, -1, 0)
    RUBY
    assert_match(/jumped[^:]*: RSS rose[^:]*\z/, watch.finish.fetch(0)["summary"])
    assert_match(/explain little of the rise/, memattach("report", watch.paths.first).first)
  end

  def test_a_limit_is_one_incident_until_rss_has_fallen
    target = start_jobs
    watch = watch(target, "--limit", "100M", "--jump", "1G")
    target.call(:keep, 120)
    assert_equal 100 * MEGABYTE, watch.await_incident["limit_bytes"]
    target.call(:keep, 40)
    assert_equal ["limit"], triggers(watch.finish)
    assert_cause watch.incidents.first, nil, "the export"
  end

  def test_of_the_processes_in_a_full_cgroup_the_one_that_rose_has_the_incident
    cgroup = new_cgroup("memory")
    larger, rising = Array.new(2) { start_jobs(through: inside(cgroup)) }
    larger.call(:keep, 160)
    File.write("#{cgroup}/#{MEMORY_LIMIT}", 400 * MEGABYTE)
    watch = watch(larger, "-p", rising.pid, "--limit", "55%")
    rising.call(:keep, 80)
    watch.await_incident { _1["trigger"] == "limit" }
    assert_equal [[rising.pid, 400 * MEGABYTE]],
                 watch.finish.map { _1.values_at("pid", "limit_bytes") }
  end

  on_each_build "a kill by the cgroup leaves the job and line" do |ruby|
    cgroup = new_cgroup("memory")
    target = start_jobs(ruby:, through: inside(cgroup))
    leave_memory(cgroup, 150)
    forbid_swap(cgroup)
    watch = watch(target)
    target.request(:endless)
    assert_equal Signal.list["KILL"], target.wait.termsig
    assert_predicate watch.wait, :success?
    assert_equal [["killed", true]],
                 watch.incidents.map { _1.values_at("trigger", "out_of_memory") }
    assert_cause watch.incidents.first, "EndlessJob", "the endless rows"
    assert_operator watch.incidents.first["causes"].first["bytes"], :>, 100 * MEGABYTE
    assert_equal ["EndlessJob"], watch.incidents.first["under_way"].map { _1["name"] }
  end

  # Without that ioctl, as before Linux 6.15, nothing tells how a reaped process ended.
  def test_an_oom_kill_is_told_from_an_exit_by_the_count_of_the_cgroup
    cgroup = new_cgroup("memory")
    exiting, killed = Array.new(2) { start_jobs(through: inside(cgroup)) }
    leave_memory(cgroup, 60)
    forbid_swap(cgroup)
    through = %W[strace -D -o #{scratch}/calls -e trace=ioctl -e inject=ioctl:error=ENOTTY]
    watch = watch(exiting, "-p", killed.pid, through:)
    while_stopped(watch) { exiting.quit }
    wait_until("the watch has asked") { File.read("#{scratch}/calls").match?(/0xff|PIDFD/) }
    while_stopped(watch) { killed.request(:endless) || killed.wait }
    assert_predicate watch.wait, :success?
    assert_equal [[killed.pid, true]], watch.incidents.map { _1.values_at("pid", "out_of_memory") }
    assert_cause watch.incidents.first, "EndlessJob", "the endless rows"
  end

  # The test reaps each process only afterwards, so that any kernel can tell how it ended.
  def test_sigkill_is_an_incident_and_sigterm_is_not
    killed, stopped = Array.new(2) { start_jobs }
    watch = watch(killed, "-p", stopped.pid)
    killed.signal("KILL")
    stopped.signal("TERM")
    assert_predicate watch.wait, :success?
    assert_equal [["killed", killed.pid, 9, false]],
                 watch.incidents.map { _1.values_at("trigger", "pid", "signal", "out_of_memory") }
  end

  def test_steady_growth_gets_a_verdict
    target = start_jobs
    before = fingerprint(target)
    watch = watch(target, "--growth", "4s", "--jump", "10G")
    target.call(:start_leak)
    incident = watch.await_incident
    assert_equal %w[growth growing], [incident["trigger"], incident.dig("leaks", "verdict")]
    assert_cause incident, "CacheJob", "the leak"
    watch.await_attach(target.pid, times: 2)
    assert_match(/grows steadily.*Verdict: growing.*KEPT/m, memattach("report", *watch.paths).first)
    watch.finish
    assert_untouched before, target
  end

  private

  def assert_pair_within_a_fifth(ruby, kind, megabytes)
    watch = watch(target = start_jobs(ruby:))
    sizes = target.evaluate("Pairs.keep(:#{kind}, #{megabytes * MEGABYTE})")
    causes = watch.finish.first["causes"].to_h { _1.values_at("line", "bytes") }
    sizes.each.with_index(1) do |bytes, number|
      assert_in_delta bytes, causes[job_line("#{kind} #{number}")], bytes / 5, "line #{number}"
    end
  end

  # The watch stops itself between two ticks. Under strace its state is then "t".
  def while_stopped(watch)
    watch.signal("TSTP")
    wait_until("it has stopped") { states(watch).all?(/t/i) }
    yield
    watch.signal("CONT")
  end

  def forbid_swap(cgroup)
    swap = "#{cgroup}/#{VERSION == 2 ? 'memory.swap.max' : 'memory.swappiness'}"
    File.write(swap, 0) if File.exist?(swap)
  end
end
