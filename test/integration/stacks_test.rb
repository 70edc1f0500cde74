# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/marks"

class StacksTest < LiveTest
  include Marks

  DEPTH_LIMIT = 16_384

  def stacks(ruby = SYSTEM_RUBY, **options) = start_target("counts/stacks.rb", ruby:, **options)

  # The stacks of a class's objects, with their frames filled in.
  def stacks_of(report, name)
    stacks = report["stacks"].select { report["sites"][_1["site"]]["class"] == name }
    stacks.map { _1.merge("frames" => report["frames"].values_at(*_1["frames"])) }
  end

  # As caller_locations has them, which is called beside Class#new and names owners from 3.4.
  def locations(stack, ruby)
    stack["frames"].drop_while { _1["label"] == "new" }
                   .map { _1.values_at("file", "line", ruby.since?("3.4") ? "method" : "label") }
  end

  def through(report, name, label)
    stacks_of(report, name).select { |stack| stack["frames"].any? { _1["label"] == label } }
  end

  def assert_true_stacks(target, ruby)
    truth = target.call(:walk)
    report = profile_call(target, :walk, "--stack-rate", 1)
    assert_equal 24, truth.size
    refute report.dig("estimated", "stacks")
    differences = truth.filter_map do |name, expected|
      stack, *others = stacks_of(report, name)
      assert_equal [false, []], [stack["cut"], others]
      ours = locations(stack, ruby)
      [name, expected - ours, ours - expected].inspect unless ours == expected
    end
    assert differences.empty?, differences.join("\n")
  end

  on_each_ruby("stacks equal caller_locations") { assert_true_stacks stacks(_1), _1 }

  on_each_build "stacks equal caller_locations under YJIT" do |ruby|
    needs_jit ruby, "YJIT"
    assert_true_stacks stacks(ruby, flags: %w[--yjit --yjit-call-threshold=1]), ruby
  end

  on_each_build "a stack past the limit is marked as cut" do |ruby|
    target = stacks(ruby, env: { "RUBY_THREAD_VM_STACK_SIZE" => (16 << 20).to_s })
    innermost = target.call(:too_deep)
    report = profile_call(target, :too_deep, "--stack-rate", 1)
    stack, = stacks_of(report, "TooDeep")
    assert_equal [true, DEPTH_LIMIT], [stack["cut"], stack["frames"].size]
    assert_equal innermost, locations(stack, ruby).first(innermost.size)
  end

  # A sampler with a fixed gap of 384 would see one step of the last two periods only.
  [nil, 10, 960, 3840].each do |period|
    define_method("test_a_tenth_of_a_million_is_within_a_fifth_#{period || 'at_random'}") do
      report = profile_call(stacks, [:mix, period])
      assert report.dig("estimated", "stacks")
      assert_equal(1_000_000, stacks_of(report, "Item").sum { _1["allocated"] })
      assert_in_delta 100_000, through(report, "Item", "seldom").sum { _1["allocated"] }, 20_000
    end
  end

  def test_a_busy_process_gets_fewer_stacks_unless_a_rate_is_given
    target = stacks
    given, paced = [["--stack-rate", 384], []].map { profile_call(target, :many_lines, *_1) }
    assert_equal 384, given["stack_rate"]
    assert_includes 1000..6144, paced["stack_rate"]
    samples = [given, paced].map { |report| stacks_of(report, "Item").sum { _1["samples"] } }
    assert_operator samples.last, :<, samples.first / 2
    assert_in_epsilon 5e6, through(paced, "Item", "half").sum { _1["allocated"] }, 0.1
  end

  on_each_build "a rare leak among millions has a stack" do |ruby|
    report = profile_call(stacks(ruby), :leak_rarely)
    assert_equal(2, through(report, "Leak", "leak_rarely").sum { _1["live"] })
  end

  on_each_build "a site that is compiled again and again gets early stacks only at first" do |ruby|
    report = profile_call(stacks(ruby), :evaluate_often, "--stack-rate", 1_000_000)
    found = through(report, "Leak", "evaluate_often")
    assert_equal(2000, found.sum { _1["allocated"] })
    assert_includes 1..20, found.sum { _1["samples"] }
  end

  # Among this many, some are sure to share a place in the agent's tables.
  on_each_build "templates that are compiled in turns keep their own counts of stacks" do |ruby|
    report = profile_call(stacks(ruby), :evaluate_in_turns, "--stack-rate", 1_000_000)
    by_site = stacks_of(report, "Leak").group_by { _1["site"] }.values
    samples = by_site.map { |found| found.sum { _1["samples"] } }
    assert_equal 600, samples.size
    assert_empty samples.grep_v(1..10)
  end

  on_each_build "focus on a method" do |ruby|
    target = stacks(ruby)
    out = "#{scratch}/focus.txt"
    profiler = own(Child.new(MEMATTACH, "-p", target.pid, "--stack-rate", 1,
                             "--focus", "Importer#run", "--format", "collapsed", "-o", out))
    profiler.await(/attached/)
    target.call(:import_and_export)
    profiler.signal("INT")
    assert_predicate profiler.wait, :success?
    lines = File.readlines(out).grep(/Item \d+$/)
    assert_equal [40, 60], lines.map { _1.split.last.to_i }.sort
    assert_empty lines.grep_v(/Importer#run/)
  end

  def test_the_shops_leaked_proc_leads_to_the_application
    shop = start_shop
    report = profile(shop) { shop.visit(400) }
    stack = stacks_of(report, "Proc").max_by { _1["live"] * (_1["frames"][0]["line"] == 8 ? 1 : 0) }
    places = stack["frames"].map do
      "#{_1['file'].delete_prefix("#{FIXTURES}/shop/")}:#{_1['line']}"
    end
    assert_equal %w[lib/events.rb:8 lib/events.rb:22], places.first(2)
    refute_empty places.grep(%r{^lib/shop\.rb:})
    assert_equal 0, stack["freed"]
  end
end
