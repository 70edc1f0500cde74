# frozen_string_literal: true

require_relative "support/servers"
require_relative "support/tracer"

# `trace` gives no 0 for a client that it does not watch.
class TraceClientsTest < TraceTest
  SQLITE = "gems/sqlite3-2.1.0/lib/sqlite3/3.3/sqlite3_native.so"
  TRILOGY = "gems/trilogy-2.9.0/lib/trilogy/cext.so"

  def setup
    @target = start_target("trace/clients.rb")
  end

  def test_without_a_client
    result = trace_requests(@target) { @target.call(:serve, "/", 0) }
    [result.summary, *result.requests].each do |span|
      assert_equal [0, 0, 0], counts(span)
      assert_equal({ "watched" => [], "unwatched" => [] }, span["clients"])
    end
    assert_equal({ "GET /" => [0, false] }, endpoints(result))
    text = text_of { @target.call(:serve, "/", 0) }
    assert_equal({ "/" => %w[- -] }, columns(text))
    assert_match(/^Queries are not watched/, text)
  end

  def test_unwatched_clients_are_named
    [SQLITE, TRILOGY, "pg_ext.so"].each { @target.call(:serve, "/", 0, library(_1)) }
    report = trace(@target)
    assert_equal %w[PostgreSQL Trilogy SQLite], report.dig("clients", "unwatched")
    assert_equal ["unwatched_client"] * 3, warnings(report)
    assert_match(/^Warning: The SQLite client is loaded/, text_of { @target.call(:serve, "/", 0) })
  end

  def test_the_sqlite3_and_dalli_gems
    needs_servers
    @target.evaluate("require 'dalli'; require 'sqlite3'")
    result = trace_requests(@target) { @target.call(:serve, "/", 0) }
    assert_equal %w[Dalli SQLite], result.summary.dig("clients", "unwatched")
    assert_equal [[0, 0, nil]] * 2, [result.summary, *result.requests].map { counts(_1) }
    assert_equal({ "GET /" => [nil, false] }, endpoints(result))
  end

  on_each_build "a client that is all Ruby is noticed" do |ruby|
    target = start_target("idle.rb", ruby:)
    assert_equal [0, 0, 0], counts(trace(target))
    report = trace(target) { target.call(:require, empty_file("dalli/client.rb")) }
    assert_equal [0, 0, nil], counts(report)
  end

  def test_a_client_that_a_request_loads_beside_a_watched_one
    with_postgres do
      before = trace_requests(@target) { @target.call(:serve, "/none", 0) }
      assert_equal({ "GET /none" => [0, true] }, endpoints(before))
      result = trace_requests(@target) do
        @target.call(:serve, "/none", 0, library(TRILOGY))
        @target.call(:serve, "/some", 3)
      end
      assert_equal({ "GET /none" => [nil, false], "GET /some" => [3, false] }, endpoints(result))
      assert_equal([[nil, 0, 0], [nil, 3, 0]], result.requests.map { counts(_1) })
      assert_equal({ "watched" => ["postgres"], "unwatched" => ["Trilogy"] },
                   result.summary["clients"])
    end
  end

  def test_text_marks_lower_bounds
    with_postgres do
      serve = -> { [["/none", 0], ["/some", 3]].each { @target.call(:serve, *_1) } }
      assert_equal({ "/none" => %w[0 0.0], "/some" => %w[3 3.0] }, columns(text_of(&serve)))
      @target.call(:serve, "/", 0, library(SQLITE))
      assert_equal({ "/none" => %w[- -], "/some" => %w[3+ 3.0+] }, columns(text_of(&serve)))
    end
  end

  private

  def counts(span)
    [span["mysql"].fetch("queries"), span["postgres"].fetch("queries"),
     span["memcache"]["get"].fetch("calls")]
  end

  # A client is known by its path alone.
  def empty_file(name)
    "#{scratch}/#{name}".tap do |path|
      FileUtils.mkdir_p(File.dirname(path))
      FileUtils.touch(path)
    end
  end

  def library(name)
    empty_file(name).tap do |path|
      system("cc", "-shared", "-o", path, "-x", "c", File::NULL, exception: true)
    end
  end

  def with_postgres
    needs_servers
    port = Servers.free_port
    server = own(Servers.postgres("#{scratch}/server", port))
    @target.call(:connect_postgres, port)
    yield
  ensure
    server&.signal("QUIT") # so that it gives its shared memory back
    server&.wait
  end

  def endpoints(result)
    result.summary["endpoints"]
          .to_h { [_1["endpoint"], _1.fetch_values("queries", "all_queries_watched")] }
  end

  def text_of
    tracer = own(Child.new(MEMATTACH, "trace", "--requests", "-p", @target.pid,
                           out: "#{scratch}/report"))
    tracer.await(/^memattach: attached/)
    yield
    tracer.signal("INT")
    assert_predicate tracer.wait, :success?
    File.read("#{scratch}/report")
  end

  # For each path, the queries of its request and of its endpoint.
  def columns(text)
    requests = text.scan(/^\d\d:\d\d:\d\d .* (\S+) +\S+ m?s  GET (\S+)$/).to_h(&:reverse)
    endpoints = text[/^Endpoints, by objects.*?(\n\n|\z)/m].scan(/(\S+)  GET (\S+)$/)
    endpoints.to_h { |queries, path| [path, [requests[path], queries]] }
  end
end
