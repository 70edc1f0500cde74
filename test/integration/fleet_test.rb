# frozen_string_literal: true

require_relative "support/safety_test"
require_relative "support/scraping"

# A watch as Prometheus, pprof and systemd see it.
class FleetTest < SafetyTest
  include Scraping

  parallelize_me! # Prometheus waits 5 s before its first scrape.

  ALLOC_SPACE = 1
  INUSE_SPACE = 3
  ALLOCATED = "GC.stat(:total_allocated_objects)"
  HOSTILE = <<~'RUBY'
    $0 = "a\"} 1\nmemattach_forged 1 --flag hunter2"
    eval("class Ev\u202EilJob; def perform = keep(120); end")
    Object.const_get("Ev\u202EilJob").new.perform
    ($secret = "top secret " * 1_000_000).size
  RUBY

  def test_prometheus_scrapes_it
    needs_readers
    serve(target = start_jobs)
    prometheus = start_prometheus
    before = target.evaluate(ALLOCATED)
    target.evaluate("10.times { ChatterJob.new.perform }; export(120)")
    series = "memattach_allocated_objects_total{pid='#{target.pid}'}"
    wait_until("it has the count") { query(prometheus, series).to_i >= before + 390_000 }
    assert_in_delta target.evaluate(ALLOCATED), query(prometheus, series), 1000
    wait_until("it alerts") { query(prometheus, "ALERTS{alertname='RubyMemoryIncident'}") }
    assert_equal 1, query(prometheus, "memattach_process_info{program=~'ruby.*'}")
    rss = File.read("/proc/#{target.pid}/status")[/VmRSS:\s*(\d+)/, 1].to_i * 1024
    wait_until("it has RSS") { (query(prometheus, "memattach_rss_bytes") - rss).abs < 4 * MEGABYTE }
  end

  def test_promtool_accepts_the_rules
    needs_readers
    assert_match(/SUCCESS: 6 rules/, promtool("check", "rules", "#{FLEET}/alerts.yaml"))
    assert_match(/SUCCESS/, promtool("test", "rules", "#{FIXTURES}/watch/alerts_test.yaml"))
  end

  def test_the_rules_and_the_manual_name_the_metrics_that_exist
    serve(start_jobs)
    names = metrics.scan(/^# TYPE (\w+)/).flatten
    assert_empty File.read("#{FLEET}/alerts.yaml").scan(/memattach_\w+/) - names
    manual = File.read("#{FLEET}/../../docs/reference/metrics.md")
    assert_equal names.sort, manual.scan(/^\| `(memattach_\w+)`/).flatten.sort
  end

  def test_pprof_names_the_line_at_both_endpoints
    needs_readers
    serve(target = start_jobs)
    target.evaluate("ExportJob.new.perform(40); keep(120)")
    await_bytes("heap", INUSE_SPACE, 120)
    [["heap", "inuse_space", 120], ["allocs", "alloc_space", 160]].each do |path, type, size|
      top = pprof(path, "-top", "-lines", "-unit=MB")
      assert_includes top, "Type: #{type}"
      first = top.match(/flat%.*\n *([\d.]+)MB.* (\S+)$/)
      assert_equal "#{JOBS}:#{job_line('the export')}", first[2]
      assert_in_delta size, first[1].to_f, 1
    end
    header = %r{^PeriodType: space bytes\nPeriod: .*\nTime: .*\nSamples:\nalloc_objects/count }
    assert_match header, pprof("heap", "-raw")
    tags = pprof("allocs?pid=#{target.pid}", "-tags")
    assert_match(/context: .*ExportJob.*pid: .*#{target.pid}/m, tags)
    assert_equal 40, metric('context_allocated_bytes_total{context="ExportJob"}') / MEGABYTE
  end

  on_each_build "a tenth of a job's garbage is within a fifth" do |ruby|
    needs_readers
    serve(target = start_jobs(ruby:))
    sizes = target.evaluate("GarbageJob.new.perform(3_000_000).tap { keep(120) }")
    await_bytes("allocs", INUSE_SPACE, 120) # which came last, and is more than any garbage
    top = pprof("allocs", "-top", "-lines", "-unit=B", "-tagfocus=context=GarbageJob")
    sizes.each.with_index(1) do |bytes, number|
      line = Regexp.escape("#{JOBS}:#{job_line("hashes #{number}")}")
      assert_in_delta bytes, top.scan(/^ *(\d+)B .* #{line}$/).sum { _1.first.to_i }, bytes / 5
    end
  end

  def test_allocations_never_fall_when_a_worker_goes
    needs_readers
    master = start_jobs
    worker = master.call(:start_worker)
    serve(master, "-s")
    master.call(:tell, worker, "keep(120)")
    before = await_bytes("allocs", INUSE_SPACE, 120)
    assert_equal "pid:[#{worker}]", before.max_by { |_, values| values[INUSE_SPACE] }.first.last
    master.call(:tell, worker, "exit!(0)")
    master.call(:reap, worker)
    wait_until("the worker has gone") { metric("processes") == 1 }
    master.call(:export, 120)
    after = await_bytes("allocs", ALLOC_SPACE, 240)
    before.each do |key, values|
      2.times { assert_operator after.dig(key, _1).to_i, :>=, values[_1] }
    end
    assert_empty after.keys.map(&:last).grep(/pid:\[#{worker}\]/)
  end

  def test_hostile_text_stays_text_and_secrets_stay_out
    needs_readers
    serve(target = start_jobs)
    target.evaluate(HOSTILE)
    wait_until("it has the title") { metrics.include?('program="a\"') }
    wait_until("it has the job") { metrics.match?(/context="Ev\\\\\S+ilJob"/) }
    assert_empty promtool("check", "metrics", stdin_data: metrics)
    [metrics, pprof("heap", "-raw")].each do |text|
      assert_predicate text, :valid_encoding?
      assert_includes text, "ilJob"
      refute_match(/[\e\u202E]|^memattach_forged|hunter2|top secret/, text)
    end
  end

  def test_the_units_capabilities_suffice_for_another_users_process
    needs_root
    assert_equal unit_capabilities, daemon_set_capabilities
    before = fingerprint(target = start_jobs(through: AS_NOBODY))
    bounds = ["-all", *unit_capabilities.map { "+#{_1.downcase}" }].join(",")
    watch = serve(target, through: ["setpriv", "--no-new-privs", "--bounding-set", bounds])
    target.call(:export, 120)
    assert_cause watch.finish.first, "ExportJob", "the export", 120
    assert_untouched before, target
  end

  private

  def await_bytes(path, measure, megabytes)
    wait_until("the profile has #{megabytes} MB") do
      samples(path).then { |all| all if all.values.sum { _1[measure] } >= megabytes * MEGABYTE }
    end
  end

  # Gives its port, once it has scraped.
  def start_prometheus
    job = { job_name: "memattach", static_configs: [{ targets: ["127.0.0.1:#{@port}"] }] }
    config = { global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
               rule_files: ["#{FLEET}/alerts.yaml"], scrape_configs: [job] }
    File.write("#{scratch}/prometheus.yml", JSON.generate(config))
    server = own(Child.new("#{PROMETHEUS}/prometheus", "--config.file=#{scratch}/prometheus.yml",
                           "--storage.tsdb.path=#{scratch}/data",
                           "--web.listen-address=127.0.0.1:0"))
    server.await(/ready to receive web requests/)
    port = server.await(/Listening on.* address=127.0.0.1:([1-9]\d*)/)[1].to_i
    wait_until("Prometheus has scraped") { query(port, "up") == 1 }
    port
  end

  def query(port, expression)
    answer = request("/api/v1/query?#{URI.encode_www_form(query: expression)}", port:)
    JSON.parse(answer.body).dig("data", "result", 0, "value", 1)&.to_f
  end
end
