# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/marks"

# Bytes, ages, the peak, the time line and intervals.
class SizesTest < LiveTest
  include Marks

  def sizes(ruby) = start_target("counts/sizes.rb", ruby:)
  def row(report, name) = report["classes"].find { _1["class"] == name }
  def rss(target) = File.read("/proc/#{target.pid}/status")[/^VmRSS:\s+(\d+)/, 1].to_i << 10

  on_each_build "slots and buffers add up to memsize_of" do |ruby|
    target = sizes(ruby)
    report = profile_call(target, :fill)
    truth = target.call(:memsizes)
    assert report["buffers_measured"]
    ours = truth.to_h do |name, _|
      [name, row(report, name).values_at("live_bytes", "live_buffer_bytes").sum]
    end
    assert_equal truth, ours
  end

  on_each_build "slot bytes are those of each object's own slot" do |ruby|
    target = sizes(ruby)
    report = profile_call(target, :fill_slots)
    site = { file: target.file, line: line_of(target, '"s".freeze * size'), class: "String" }
    assert_equal [5, target.call(:slot_sizes)],
                 %w[live live_bytes].map { count(report, _1, **site) }
  end

  on_each_build "ages are the GCs survived" do |ruby|
    target = sizes(ruby)
    report = profile(target) { target.call(:age) }
    ages = %w[Elder Youth Mayfly].map { row(report, _1).values_at("freed_by_age", "live_by_age") }
    expected = [0, 0, 0, 0, 0, 0, 0, 100, 0, 200, 0, 0, 0, 0, 300, 0, 400, 0, 0, 0, 500, 0, 0, 0]
    expected.zip(ages.flatten) { |truth, ours| assert_in_delta truth, ours, RESIDUE, ages.inspect }
  end

  on_each_build "the peak shows what has gone since" do |ruby|
    report = profile_call(sizes(ruby), :spike)
    assert_equal [200_000, 1000], %w[Bulk Steady].map { row(report, _1)["peak_live"] }
    assert_equal 200_000 * 40, row(report, "Bulk")["peak_bytes"]
    assert_operator row(report, "Bulk")["live"], :<=, RESIDUE
    heaviest = report["stacks"].max_by { _1["peak_bytes"] }
    assert_includes heaviest["frames"].map { report["frames"][_1]["label"] }, "load_too_much"
  end

  on_each_build "the time line follows RSS and GC.stat" do |ruby|
    target = sizes(ruby)
    target.evaluate("GC.start; GC.disable")
    before = target.call(:gc_counts)
    report = profile(target) { target.evaluate("GC.enable; grow; GC.disable") }
    first, last = report["timeline"].values_at(0, -1)
    assert_equal target.call(:gc_counts).zip(before).map { _1 - _2 },
                 last.values_at("minor_gcs", "major_gcs")
    assert_equal report["totals"].values_at("allocated", "live"),
                 last.values_at("allocated", "live")
    assert_in_delta 5e7, last["rss_bytes"] - first["rss_bytes"], 5e6
    assert_in_delta rss(target), last["rss_bytes"], 5e6
  end

  on_each_build "intervals add up, and each is consistent" do |ruby|
    target = sizes(ruby)
    profiler = own(Child.new(MEMATTACH, "-p", target.pid, "--interval", 0.2, "-o",
                             "#{scratch}/%t.json"))
    profiler.await(/attached/)
    files = -> { Dir["#{scratch}/*.json"] }
    batches = 0
    wait_until("two intervals are written") do
      target.call(:batch) || ((batches += 1) && files.call.size >= 2)
    end
    profiler.signal("INT")
    assert_predicate profiler.wait, :success?

    reports = files.call.map { JSON.parse(File.read(_1)) }.sort_by { _1["started_at"] }
    reports.each { assert_consistent _1, slack: Float::INFINITY }
    assert_equal(batches * 20_000, reports.sum { count(_1, class: "Bulk") })
    reports.inject(0) do |earlier, report|
      assert_equal earlier, count(report, "earlier_live", class: "Steady")
      earlier + count(report, "live", class: "Steady")
    end
    merged = JSON.parse(memattach("report", *files.call, "--format", "json").first)
    assert_consistent merged
    assert_equal batches * 1000, count(merged, "live", class: "Steady")
  end
end
