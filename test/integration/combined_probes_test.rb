# frozen_string_literal: true

require_relative "support/native_case"
require_relative "support/probe_driver"

# Probes that are attached together share their hooks, and each counts as exactly as it does alone.
class CombinedProbesTest < NativeCase
  include ProbeDriver

  APPLICATION = File.readlines("#{FIXTURES}/trace/rack.rb").freeze
  REGEXP_LINE = APPLICATION.index { _1.include?("SINK.pwrite") } + 2
  BLOCK = 16 << 20 # More than all that Ruby itself takes from malloc meanwhile.

  { "libc" => {}, "jemalloc" => JEMALLOC }.each do |allocator, env|
    on_each_build "objects, malloc and calls under #{allocator}" do |ruby|
      target = start_rack(ruby, env:)
      result = combine(target, %w[calls malloc objects]) { work(target) }
      assert_counts result, ruby
      assert_equal({ nil => 5300 }, regexps_by_context(result))
    end
  end

  on_each_build "with contexts, an object has both its line and its request" do |ruby|
    target = start_rack(ruby)
    result = combine(target, %w[objects malloc calls context requests]) { work(target) }
    assert_counts result, ruby
    assert_equal({ "GET /small/:id" => 300, "GET /large" => 5000 }, regexps_by_context(result))
    assert_equal 31, result.dig("calls", "requests")
    outside = result["objects"]["sites"].select { _1["class"] == "Regexp" && !_1["context"] }
    assert_equal 2 * 31, outside.sum { _1["allocated"] }, "the server's own"
  end

  on_each_build "in Ractors", since: "3.0", needs: "Ractors" do |ruby|
    target = start_rack(ruby)
    result = combine(target, %w[objects malloc context requests]) do
      target.call(:serve_in_ractors, [20_000, 30_000])
    end
    assert_equal 50_000, count(result["objects"], class: "Regexp", context: "GET /:id")
    assert_equal result.dig("objects", "allocated"), result.dig("calls", "objects")
  end

  def test_sampling_is_refused_while_every_object_is_counted
    assert_refuses_probes start_rack(SYSTEM_RUBY), /objects cannot be sampled/, 10, "calls"
  end

  def test_a_function_that_only_one_probe_could_hook_is_refused
    needs_glibc SYSTEM_RUBY, "the fixture's allocator"
    env = { "LD_PRELOAD" => Compiled.library("native/unhookable.c", "-O2") }
    assert_refuses_probes start_rack(SYSTEM_RUBY, env:), /two probes need to hook/, 1,
                          "malloc", "calls"
  end

  private

  def assert_refuses_probes(target, message, sample_rate, *probes)
    before = fingerprint(target)
    driver = own(Child.new(DRIVER, target.pid, sample_rate, "objects", *probes))
    assert_equal 1, driver.wait.exitstatus
    assert_match(/#{message}.*unchanged/, driver.errors)
    assert_untouched before, target
  end

  def start_rack(ruby, **options)
    flags = ["-I", extension(ruby, "leaker.c"), "-rleaker.so"]
    start_target("trace/rack.rb", ruby:, flags:, **options)
  end

  def work(target)
    target.call(:serve_many, 30, "/small/*", 10)
    target.call(:serve, "method", "/large", 5000)
    leak = "Thread.new { 20.times { Leaker.leak(#{BLOCK}) } }.join"
    target.evaluate("eval('#{leak}', nil, 'leak.rb', 7) && nil")
  end

  def regexps_by_context(result)
    sites = result["objects"]["sites"].select { _1["class"] == "Regexp" }
    sites.select { _1["line"] == REGEXP_LINE }.to_h { _1.values_at("context", "allocated") }
  end

  def assert_counts(result, ruby)
    objects, blocks, calls = result.values_at("objects", "malloc", "calls")
    assert_empty warnings(objects)
    assert_equal objects["allocated"], calls["objects"]
    assert_in_delta objects["vm_allocated"], calls["objects"], ruby.since?("4") ? COUNTER_BATCH : 0
    assert_equal({ "calls" => 5300, "bytes" => 3 * 5300 }, calls["pwrite"])
    assert_equal [20, 20 * BLOCK],
                 %w[live live_bytes].map { count(blocks, _1, class: "leaker.so!leak", line: 7) }
    assert_equal 20, calls.dig("malloc", "bytes") / BLOCK
  end
end
