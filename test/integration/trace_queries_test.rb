# frozen_string_literal: true

require_relative "support/servers"
require_relative "support/tracer"

# Queries and cache commands, against real servers.
class TraceQueriesTest < TraceTest
  def setup
    needs_servers
    @folder = "#{scratch}/server"
    @port = Servers.free_port
    @target = start_target("trace/queries.rb")
  end

  def test_postgres
    server = own(Servers.postgres(@folder, @port))
    @target.call(:connect_postgres, @port)
    report = trace(@target) { assert_equal 5, @target.call(:query_postgres) }
    assert_queries report["postgres"], "with",
                   "insert" => 5, "select" => 6, "update" => 1, "delete" => 5, "prepared" => 2,
                   "begin" => 1, "other" => 1, "commit" => 1, "with" => 1
    assert_equal 0, report.dig("mysql", "queries")
    refute_match(/secret|notes/, JSON.generate(report).gsub(FIXTURES, ""))

    result = trace_requests(@target) { @target.call(:serve_from_postgres, @port, [3, 5, 8]) }
    queries = result.requests.to_h { [_1.dig("request", "path"), _1.dig("postgres", "queries")] }
    assert_equal({ "/3" => 3, "/5" => 5, "/8" => 8 }, queries)
  ensure
    server&.signal("QUIT") # so that it gives its shared memory back
    server&.wait
  end

  def test_mysql
    own(Servers.mariadb(@folder, @port))
    @target.call(:connect_mysql, @port)
    report = trace(@target) { assert_equal 5, @target.call(:query_mysql) }
    assert_queries report["mysql"], "other",
                   "begin" => 1, "insert" => 5, "commit" => 1, "select" => 4, "update" => 4,
                   "prepared" => 2, "delete" => 1, "other" => 1
    refute_match(/secret|notes/, JSON.generate(report).gsub(FIXTURES, ""))
  end

  def test_memcached_with_a_client_that_is_loaded_later
    own(Servers.memcached(@folder, @port))
    library = Compiled.library("trace/cache.c", "-O2", "-lmemcached", ruby: SYSTEM_RUBY)
    report = trace(@target) do
      @target.call(:require, library)
      wait_until("the client is hooked") { patched_pages(library).positive? }
      wait_until("the pause is over") { profiled?(@target) }
      @target.call(:cache_connect, @port)
      4.times { assert @target.call(:cache_store, "key#{_1}", "secret", 1234, false) }
      refute @target.call(:cache_store, "key0", "other", 0, true)
      3.times { assert_equal ["secret", 1234], @target.call(:cache_get, "key#{_1}", _1.zero?) }
      2.times { assert_nil @target.call(:cache_get, "absent", _1.zero?) }
    end
    used = report["memcache"].select { |_, command| command["calls"].positive? }
    assert_equal({ "get" => [5, { "success" => 3, "notfound" => 2 }],
                   "set" => [4, { "success" => 4 }], "add" => [1, { "notstored" => 1 }] },
                 used.transform_values { _1.values_at("calls", "responses") })
    assert_equal ["late_libraries"], warnings(report)
    assert_equal ["secret", 1234], @target.call(:cache_get, "key1", false)
  end

  private

  # The one query of the kind `slow` sleeps for 0.2 s in the server.
  def assert_queries(database, slow, kinds)
    assert_equal kinds, database["types"].transform_values { _1["queries"] }
    assert_equal kinds.values.sum, database["queries"]
    assert_nil database["unfinished"]
    assert_operator database.dig("types", slow, "seconds"), :>, 0.15
  end

  def patched_pages(library)
    maps = File.read("/proc/#{@target.pid}/smaps")
    maps[/r-xp .*#{library}\n(?:.*\n)*?Anonymous: +(\d+)/, 1].to_i
  end
end
