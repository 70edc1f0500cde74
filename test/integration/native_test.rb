# frozen_string_literal: true

require_relative "support/native_case"

# What --native counts is exact, and under the right library, function and Ruby line.
class NativeTest < NativeCase
  def assert_exact(target, *options)
    profile(target, "--native", *options) { target.call(:work) }.tap do |report|
      assert_marked report, target, :work
      assert_equal [10, 3330], live(report, file: "(none)", line: 0, function: "leak_unlocked")
    end
  end

  { "libc" => {}, "jemalloc" => JEMALLOC }.each do |allocator, env|
    on_each_build "every kind of leak under #{allocator}" do |ruby|
      target = leaker(ruby, env:)
      assert_equal env.any?, File.read("/proc/#{target.pid}/maps").include?("libjemalloc")
      before = fingerprint(target)
      report = assert_exact(target)
      assert_consistent report
      assert_untouched before, target
      grown = report["native"].find { _1["function"] == "leak_grown" }
      assert_equal [300, 100 * 305_010], grown.values_at("allocated", "allocated_bytes")
    end

    define_method("test_new_and_delete_under_#{allocator}") do
      needs_glibc SYSTEM_RUBY, "Debian's C++ runtime"
      target = leaker(flags: ["-I", extension(SYSTEM_RUBY, "plus.cpp"), "-rplus"], env:)
      report = profile(target, "--native") { assert target.call(:plus), "bad_alloc was lost" }
      assert_marked report, target, :plus, library: "plus.so"
    end

    define_method("test_threads_that_free_each_others_blocks_under_#{allocator}") do
      target = leaker(env:)
      report = profile(target, "--native") { target.call(:churn, 10_000) }
      rows = report["native"].select { _1["function"] == "churn_unlocked" }
      assert_equal [[line_of("Leaker.churn(count)"), 80_000, 0]],
                   rows.map { _1.values_at("line", "allocated", "live") }
      assert_sound report
    end
  end

  def test_a_stripped_ruby_and_sampled_objects_change_nothing
    assert_exact leaker(RUBIES.find { _1.name.end_with?("-stripped") } || SYSTEM_RUBY)
    assert_exact leaker, "--sample", "100"
    assert_empty assert_exact(leaker, "--stack-rate", "0")["native_stacks"]
  end

  on_each_build "M:N threads and YJIT", since: "3.3", needs: "M:N threads" do |ruby|
    flags = ruby.jit?("YJIT") ? %w[--yjit --yjit-call-threshold=1] : []
    assert_exact leaker(ruby, flags:, env: { "RUBY_MN_THREADS" => "1" })
  end

  def test_a_library_that_is_loaded_later_is_seen_from_its_first_call
    target = leaker(env: { "LOAD_LATER" => "1" })
    report = profile(target, "--native") { target.evaluate("load_later; work; nil") }
    assert_marked report, target, :work
    assert_equal [1, 4242], live(report, function: "Init_leaker")
  end

  on_each_build "what the GC frees through a pointer is no leak" do |ruby|
    target = leaker(ruby)
    report = profile(target, "--native") do
      target.call(:wrap)
      target.gc
    end
    row = report["native"].find { _1["function"] == "wrap" }
    assert_equal 1000, row["allocated"]
    assert_operator row["live"], :<, 20
  end

  on_each_build "code that is thrown away keeps its own name" do |ruby|
    target = leaker(ruby)
    report = profile(target, "--native") { target.call(:templates) }
    rows = report["native"].select { _1["function"] == "leak" }
    assert_equal Array.new(50) { ["template#{_1}", _1 + 1, _1 + 1] },
                 rows.map { _1.values_at("file", "line", "live_bytes") }.sort_by(&:last)
  end

  def test_sites_stay_apart_when_their_ids_are_used_again
    target = leaker
    report = profile(target, "--native") { target.call(:many_sites, 20_000) }
    rows = report["native"].select { _1["function"] == "leak" && _1["file"] == "many" }
    assert_equal (1..20_000).map { [_1, 2 * _1] },
                 rows.map { _1.values_at("line", "live_bytes") }.sort
    assert_equal [20_000, 60_000],
                 live(report, function: "leak", file: target.file, line: line_of("# among many"))
    assert_sound report
  end

  def test_a_block_keeps_its_site_when_its_frames_evict_that
    target = leaker
    report = profile(target, "--native", "--stack-rate", 1) { target.call(:beneath_frames, 2000) }
    assert_equal [5, 35], live(report, function: "leak", line: line_of("# beneath frames"))
    stacks = report["native_stacks"].select { report["native"][_1["site"]]["function"] == "leak" }
    assert_equal [5], stacks.map { _1["samples"] }
    lines = report["native_frames"].values_at(*stacks.first["frames"])
                                   .select { _1["file"] == "frames" }.map { _1["line"] }
    assert_equal (1..2000).to_a, lines
  end

  on_each_build "stacks" do |ruby|
    target = leaker(ruby)
    report = profile(target, "--native", "--stack-rate", "1") { target.evaluate("left; right") }
    stacks = report["native_stacks"].select { report["native"][_1["site"]]["function"] == "leak" }
    found = stacks.to_h do |stack|
      labels = report["native_frames"].values_at(*stack["frames"]).map { _1["label"] }
      [labels.first(3), stack["live_bytes"]]
    end
    assert_equal({ ["leak", "by_either", "block in left"] => 3000,
                   ["leak", "by_either", "block in right"] => 10_000 }, found)
  end

  # Among this many, some are sure to share a place in the agent's tables.
  def test_templates_that_are_compiled_in_turns_get_a_first_stack_once
    target = leaker
    report = profile(target, "--native", "--stack-rate", 1_000_000) do
      target.call(:templates_in_turns)
    end
    stacks = report["native_stacks"].select { report["native"][_1["site"]]["function"] == "leak" }
    samples = stacks.group_by { _1["site"] }.values.map { |found| found.sum { _1["samples"] } }
    assert_equal 600, samples.size
    assert_empty samples.grep_v(1..4)
  end

  def intervals = Dir["#{scratch}/*.json"]

  # The sum of the short intervals that are saved while the block runs.
  def joined_intervals(target, *options)
    run = own(Child.new(MEMATTACH, "-p", target.pid, "--native", "--interval", "0.2", *options,
                        "-o", "#{scratch}/%t.json")).tap { _1.await(/^memattach: attached/) }
    yield
    run.signal("INT")
    assert_predicate run.wait, :success?
    JSON.parse(memattach("report", *intervals, *options, "-f", "json").first)
  end

  def test_intervals_add_up_to_the_whole
    target = leaker
    joined = joined_intervals(target) do
      2.times do
        target.evaluate("Leaker.leak(1000); Leaker.tidy")
        count = intervals.size
        wait_until("two more intervals") { intervals.size >= count + 2 }
      end
    end
    assert_equal [2, 2000], live(joined, library: "leaker.so")
  end

  # The sites make each profile slow, and the events are too few to fill the ring.
  def test_what_happens_while_a_profile_is_taken_counts_in_the_next
    target = leaker
    joined = joined_intervals(target, "--top", 0) { target.call(:trickle_beside_sites, 3000, 1500) }
    assert_equal [1500, 15_000], live(joined, library: "leaker.so")
    assert_equal 1500, count(joined, class: "Drip")
    assert_sound joined
  end
end
