# frozen_string_literal: true

require_relative "support/contexts"
require_relative "support/servers"
require_relative "support/tracer"

# Requests and jobs under real servers and runners.
class ContextsServersTest < TraceTest
  include Contexts

  FOLDER = "#{FIXTURES}/contexts".freeze
  SERVERS = { "puma" => "puma -t 4:4 -b tcp://127.0.0.1:%d rails.ru",
              "puma_cluster" => "puma -w 2 --preload -b tcp://127.0.0.1:%d rails.ru",
              "unicorn" => "unicorn -E none -l 127.0.0.1:%d rails.ru" }.freeze
  PAGES = { "/shops/north/orders" => 200, "/shops/south/orders" => 200, "/orders/7" => 200,
            "/orders/7?cached" => 200, "/api/orders" => 200, "/pay" => 200, "/health" => 200,
            "/crash" => 500, "/missing" => 404 }.freeze
  # For each visit of all pages. A job that runs inside a request belongs to that.
  VISIT = { "OrdersController#index" => [2, 200], "OrdersController#show" => [1, 30],
            "GET /orders/:id" => [1, 0], "Api::OrdersController#index" => [1, 11],
            "OrdersController#pay" => [1, 5], "GET /health" => [1, 2],
            "OrdersController#crash" => [1, 7], "GET /missing" => [1, 0] }.freeze

  def setup = needs_servers

  SERVERS.each_key do |name|
    define_method("test_rails_under_#{name}") do
      server = start_rails(name)
      report = profile(server, "-s") { Array.new(3) { Thread.new { visit(10) } }.each(&:join) }
      assert_equal times(30, VISIT), runs_and_items(report)
      route = report["contexts"].find { _1["name"] == "GET /orders/:id" }
      assert_includes 20..30, route["passed_on"], "it has the start of the action's requests"
    end
  end

  def test_rails_in_a_trace_in_intervals_and_in_samples
    server = start_rails("puma")
    assert_traces_actions server
    assert_intervals_add_up server
    assert_counts_last_request server
    text, = memattach("report", save(profile(server, "--sample", 5000) { visit(10) }))
    assert_match(/runs .* lower bounds/, text.gsub(/\s+/, " "))
  end

  def test_sidekiq
    sidekiq = start_sidekiq
    assert_equal({ "IndexWorker" => [40, 800], "Billing::InvoiceJob" => [40, 2000],
                   "FailingWorker" => [40, 120], "ExportJob" => [1, 0] },
                 runs_and_items(profile(sidekiq) { work(sidekiq, 40) }))
    result = trace_requests(sidekiq) { work(sidekiq, 10) }
    endpoints = result.summary["endpoints"].to_h { [_1["endpoint"], _1] }
    assert_equal({ "IndexWorker" => 10, "Billing::InvoiceJob" => 10, "FailingWorker" => 10,
                   "ExportJob" => 1 }, endpoints.transform_values { _1["requests"] })
    assert_equal ["job"], endpoints.values.map { _1["kind"] }.uniq
    assert_export_record result, "ExportJob"
  end

  def test_other_runners_and_a_fiber_scheduler
    target = start_target("contexts/runners.rb")
    { [:active_jobs, "inline", 30] => { "MailJob" => [30, 240] },
      [:active_jobs, "async", 30] => { "MailJob" => [30, 240] },
      [:delayed_jobs, 20] => { "NewsletterJob" => [20, 120],
                               "Delayed::PerformableMethod" => [20, 80] },
      [:class_jobs, 20] => { "ArchiveJob" => [20, 180] },
      [:under_scheduler, 15] => { "GET /a" => [30, 300], "GET /b" => [30, 1200] } }
      .each do |call, expected|
      assert_equal expected, runs_and_items(profile(target) { target.call(*call) }), call.inspect
    end
  end

  # The first task is under way at the attach.
  def test_rake
    IO.pipe do |input, feeder|
      rake = own(Child.new("rake", "wait", "orders:import", chdir: FOLDER, in: input))
      rake.await(/waiting/)
      report = profile(rake) { feeder.puts || rake.await(/done/) }
      assert_equal({ "rake wait" => [1, 0], "rake prepare" => [1, 40],
                     "rake orders:import" => [1, 700] }, runs_and_items(report))
    end
  end

  private

  def times(factor, counts) = counts.transform_values { |pair| pair.map { _1 * factor } }
  def get(path) = Net::HTTP.start("127.0.0.1", @port, nil) { _1.get(path).code.to_i }
  def visit(rounds) = rounds.times { assert_equal(PAGES, PAGES.keys.to_h { [_1, get(_1)] }) }
  def save(report) = "#{scratch}/profile.json".tap { File.write(_1, JSON.generate(report)) }

  # Returns once the server has closed the connection, and so is done with the request.
  def get_whole(path)
    TCPSocket.open("127.0.0.1", @port) { _1.write("GET #{path} HTTP/1.0\r\n\r\n") && _1.read }
  end

  def start_rails(name)
    @port = Servers.free_port
    server = own(Child.new("sh", "-c", "exec #{format(SERVERS[name], @port)} >&2",
                           chdir: FOLDER, env: { "RAILS_ENV" => "production" }))
    server.await(name == "puma_cluster" ? /booted.*booted/m : /Use Ctrl-C|worker=0 ready/)
    visit(1)
    server
  end

  def start_sidekiq
    port = Servers.free_port
    File.chmod(0o777, scratch)
    own(Servers.redis("#{scratch}/redis", port))
    env = { "REDIS_URL" => "redis://127.0.0.1:#{port}/0" }
    sidekiq = own(Child.new("sh", "-c", "exec sidekiq -c 4 -r ./jobs.rb >&2", chdir: FOLDER, env:))
    @client = start_target("contexts/jobs.rb", env:)
    sidekiq.tap { work(_1, 1) }
  end

  def work(sidekiq, rounds)
    @jobs = @jobs.to_i + (3 * rounds) + 1
    @client.call(:enqueue, rounds)
    wait_until("the jobs are done") { sidekiq.errors.scan(/INFO: (done|fail)$/).size == @jobs }
  end

  def assert_traces_actions(server)
    result = trace_requests(server) { visit(5) && get("/export") }
    assert_equal({ **times(5, VISIT).transform_values(&:first), "OrdersController#export" => 1 },
                 result.summary["endpoints"].to_h { _1.values_at("endpoint", "requests") })
    assert_export_record result, "OrdersController#export"
    tracer = own(Child.new(MEMATTACH, "trace", "--requests", "-p", server.pid,
                           out: "#{scratch}/trace"))
    tracer.await(/^memattach: attached/)
    get("/export") && visit(3)
    tracer.signal("INT")
    tracer.wait
    assert_match(/^Endpoints, by bytes allocated\n.*\n.* OrdersController#export$/,
                 File.read("#{scratch}/trace"))
  end

  def assert_export_record(result, name)
    record = result.requests.map { _1["request"] }.find { _1["name"] == name }
    assert_in_epsilon 4e6, record["peak_total_bytes"], 0.1
    assert_in_epsilon 1.2e7, record["allocated_total_bytes"], 0.1
  end

  def assert_intervals_add_up(server)
    profiler = own(Child.new(MEMATTACH, "-p", server.pid, "--interval", 1, "-o",
                             "#{scratch}/part-%t.json"))
    profiler.await(/^memattach: attached/)
    rounds = 0
    wait_until("an interval has ended") { (rounds += visit(1)) && Dir["#{scratch}/part-*"].any? }
    rounds += visit(1)
    # An interval ends before this one reaches its action.
    Net::HTTP.start("127.0.0.1", @port, nil) { _1.get("/orders/7", "Delay" => "1.5") }
    profiler.signal("INT")
    profiler.wait
    sum, = memattach("report", *Dir["#{scratch}/part-*"], "-f", "json")
    shown = { "OrdersController#show" => [rounds + 1, 30 * (rounds + 1)] }
    assert_equal times(rounds, VISIT).merge(shown), runs_and_items(JSON.parse(sum))
  end

  # Nothing that follows shows that it reached no action.
  def assert_counts_last_request(server)
    report = profile(server) { %w[/orders/1 /orders/2?cached].each { get_whole(_1) } }
    assert_equal({ "OrdersController#show" => [1, 30], "GET /orders/:id" => [1, 0] },
                 runs_and_items(report))
  end
end
