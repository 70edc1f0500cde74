# frozen_string_literal: true

require_relative "support/servers"
require_relative "support/tracer"

# `memattach trace --requests`, on every Ruby and under real servers.
class TraceRequestsTest < TraceTest
  APPS = %w[method lambda reassigning defined middleware fiber].freeze
  SERVERS = { "unicorn" => "unicorn -E none -l 127.0.0.1:%d",
              "thin" => "thin start -a 127.0.0.1 -p %d",
              "webrick" => "rackup -s webrick -E none -o 127.0.0.1 -p %d" }.freeze

  on_each_build("each kind of application and server") { assert_finds_requests(_1) }

  on_each_build "the same with YJIT" do |ruby|
    needs_jit ruby, "YJIT"
    assert_finds_requests(ruby, flags: %w[--yjit --yjit-call-threshold=2])
  end

  on_each_build "the same with M:N threads", since: "3.3", needs: "M:N threads" do |ruby|
    target = start_rack(ruby:, env: { "RUBY_MN_THREADS" => "1" })
    result = trace_requests(target) { target.call(:serve_in_threads, [100, 200, 300]) }
    assert_equal [["/100", 100], ["/200", 200], ["/300", 300]], regexps(result).sort
  end

  on_each_build "endpoints allocate and retain" do |ruby|
    target = start_rack(ruby:)
    compacts = ruby.since?("3.1")
    result = trace_requests(target) do
      target.call(:serve_many, 50, "/leaks/*", 1, { "keep" => 4 })
      target.call(:serve_many, 30, "/churns/*.json", 500)
      target.call(:serve, "method", "/compacts", 7, { "compact" => compacts })
      3.times { target.gc }
    end
    assert_equal ["/compacts", 7], regexps(result).last
    churns, leaks = result.summary["endpoints"]
    assert_equal ["GET /churns/:id.json", 30], churns.values_at("endpoint", "requests")
    assert_equal ["GET /leaks/:id", 50], leaks.values_at("endpoint", "requests")
    assert_operator churns["objects"], :>=, 15_000
    # The VM keeps a few caches that a request has made.
    assert_operator churns["retained"], :<, 100
    assert_includes 200..300, leaks["retained"]
    assert_includes 200_000..250_000, leaks["retained_bytes"]
    assert_empty warnings(result.summary)
  end

  on_each_build "a request ends when its thread is killed" do |ruby|
    target = start_rack(ruby:)
    result = trace_requests(target) do
      target.call(:hold, "/killed")
      target.call(:kill_held)
      target.call(:serve, "method", "/next", 3)
    end
    assert_equal [["/killed", 1], ["/next", 3]], regexps(result)
  end

  on_each_build "Ractors", since: "3.0", needs: "Ractors" do |ruby|
    target = start_rack(ruby:)
    result = trace_requests(target) { target.call(:serve_in_ractors, [20_000, 30_000]) }
    assert_equal [["/20000", 20_000], ["/30000", 30_000]], regexps(result).sort
    assert_operator result.summary["endpoints"].first["live"], :>=, 50_000
  end

  def test_time_gc_and_resources_of_a_request
    target = start_rack
    cpu_clock = -> { target.evaluate("Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)") }
    spent = -cpu_clock.call
    result = trace_requests(target) do
      target.call(:serve, "method", "/naps", 1, { "nap" => 0.3 })
      spent += cpu_clock.call
      target.call(:serve, "method", "/collects", 1, { "collect" => true })
    end
    naps, collects = result.requests
    assert_operator naps.dig("request", "seconds"), :>, 0.25
    assert_operator naps.dig("resources", "cpu_seconds"), :<=, spent
    assert_operator naps.dig("resources", "voluntary_switches"), :>=, 1
    assert_in_delta Time.now.to_f, naps.dig("request", "started_at"), 2 * LIMIT
    assert_operator collects.dig("gc", "calls"), :>=, 1
    assert_includes 1e-5..collects.dig("request", "seconds"), collects.dig("gc", "seconds")
  end

  def test_requests_under_way_at_either_end_are_partial
    target = start_rack.tap { _1.call(:hold, "/early") }
    result = trace_requests(target) do
      target.call(:release)
      target.call(:serve, "method", "/whole", 1)
      target.call(:hold, "/late")
    end
    assert_equal([["/early", true], ["/whole", false], ["/late", true]],
                 result.requests.map { _1["request"].values_at("path", "partial") })
    assert_nil target.call(:release)
  end

  def test_a_stopped_profiler_loses_requests_and_says_so
    target = start_rack
    result = trace_requests(target) do |tracer|
      stop(tracer)
      target.call(:serve_many, 3000, "/*", 1)
      tracer.signal("CONT")
    end
    assert_equal 2048, result.requests.size
    assert_match(/^952 requests/, result.summary["warnings"].to_h(&:values)["lost_requests"])
  end

  def test_a_filter_that_kills_for_getrusage_is_not_provoked
    target = start_rack
    target.call(:load, "#{FIXTURES}/confined.rb")
    target.call(:forbid, "kill", ["getrusage"])
    result = trace_requests(target, "--allow-seccomp") { target.call(:serve, "method", "/", 1) }
    assert_equal ["cpu_seconds"], result.requests.first["resources"].keys
  end

  def test_text_has_each_request_as_it_ends_and_hostile_paths_stay_text
    target = start_rack
    tracer = own(Child.new(MEMATTACH, "trace", "--requests", "-p", target.pid,
                           out: "#{scratch}/report"))
    tracer.await(/^memattach: attached/)
    target.call(:serve_bytes, "/\e[2J\n\xff\0\"".bytes)
    wait_until("it is listed") { File.read("#{scratch}/report").include?("GET /") }
    target.call(:serve, "method", "/#{'long' * 500}", 1)
    tracer.signal("INT")
    assert_predicate tracer.wait, :success?
    text = File.read("#{scratch}/report", encoding: "UTF-8")
    assert_match(/^Endpoints, by objects allocated/, text)
    assert_match(/too few ran/, text)
    refute_match(/[\e\0]/, text)
  end

  def test_a_snapshot_meanwhile_does_not_take_endpoints_for_sites
    target = start_rack
    trace_requests(target) do
      target.call(:serve, "method", "/keeps", 1, { "keep" => 4 })
      _, err, status = memattach("heap", "-p", target.pid, "-o", "#{scratch}/heap.json")
      assert_equal 0, status, err
    end
    refute_includes File.read("#{scratch}/heap.json"), "GET /keeps"
  end

  def test_no_request_is_said_clearly
    out, err, status = memattach("trace", "--requests", "-f", "json", "-d", 0.05, "-p",
                                 start_rack.pid)
    assert_equal ["", 0], [out, status]
    assert_match(/No Rack request was seen/, err)
  end

  def test_pumas_threads_are_kept_apart
    shop = start_shop.tap { _1.visit(100) }
    result = trace_requests(shop) do
      Array.new(4) { Thread.new { shop.visit(100) } }.each(&:join)
    end
    assert_serves_shop result, 400
    assert_operator result.requests.map { _1.dig("request", "thread") }.uniq.size, :>, 1
  end

  def test_a_puma_cluster
    shop = start_shop(workers: 2).tap { _1.visit(100) }
    result = trace_requests(shop, "-s") { shop.visit(200) }
    assert_serves_shop result, 200
    assert_empty result.requests.map { _1["pid"] } - shop.workers
  end

  SERVERS.each do |name, command|
    define_method("test_#{name}") do
      needs_servers
      port = Servers.free_port
      server = own(Child.new(*format(command, port).split, chdir: "#{FIXTURES}/shop"))
      visit = ->(path) { Net::HTTP.start("127.0.0.1", port, nil) { _1.get(path).value } }
      wait_until("it serves") { serves?(visit) }
      paths = Array.new(30) { _1.even? ? "/cart" : "/products/#{_1}" }
      result = trace_requests(server, "-s") { paths.each { visit.call("#{_1}?sid=secret") } }
      assert_equal(paths, result.requests.map { _1.dig("request", "path") })
      refute_match(/secret/, result.text.gsub(FIXTURES, ""))
    end
  end

  private

  def start_rack(**options) = start_target("trace/rack.rb", **options)

  def serves?(visit)
    visit.call("/health") || true
  rescue Errno::ECONNREFUSED
    false
  end

  def regexps(result)
    result.requests.map { [_1.dig("request", "path"), _1.dig("objects", "types", "regexp")] }
  end

  def assert_finds_requests(ruby, **options)
    target = start_rack(ruby:, **options)
    variants = [{}, { "large" => true }, { "fail" => true }]
    expected = []
    result = trace_requests(target) do
      APPS.product(variants, [3, 40]) do |app, variant, count|
        target.call(:serve, app, "/#{app}?token=secret", count, variant)
        expected << ["/#{app}", count + (app == "reassigning" ? 1 : 0), count]
      end
      target.call(:serve_in_threads, [100, 200, 300])
      target.call(:serve_in_fibers, [10, 20, 30])
    end
    writes = result.requests.map { _1.dig("fd", "pwrite", "calls") }
    found = regexps(result).zip(writes).map(&:flatten)
    assert_equal expected, found.shift(expected.size)
    assert_equal [10, 20, 30, 100, 200, 300].map { ["/#{_1}", _1, _1] }, found.sort_by(&:last)
    assert_equal([["GET", false]],
                 result.requests.map { _1["request"].values_at("method", "partial") }.uniq)
    refute_match(/secret/, result.text.gsub(FIXTURES, ""))
  end

  # Each request of an endpoint does much the same, so a mixture of threads would show.
  def assert_serves_shop(result, count)
    assert_equal [count, count], [result.requests.size, result.summary["requests"]]
    assert_equal(["GET /products/:id", "GET /cart"],
                 result.summary["endpoints"].map { _1["endpoint"] })
    groups = result.requests.group_by { _1.dig("request", "path")[%r{/\w+}] }
    medians = groups.values.map do |records|
      objects = records.map { _1.dig("objects", "created") }.sort
      median = objects[objects.size / 2]
      assert_operator objects.first, :>, median * 0.8
      assert_operator objects[objects.size * 3 / 4], :<, median * 1.2
      median
    end
    assert_operator medians.max, :>, medians.min * 1.2
    refute_match(/sid=/, result.text)
  end
end
