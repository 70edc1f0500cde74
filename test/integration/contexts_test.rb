# frozen_string_literal: true

require_relative "support/contexts"
require_relative "support/live_test"

# Every profile knows the request or job of an allocation.
class ContextsTest < LiveTest
  include Contexts

  def contexts_of(call, ruby = SYSTEM_RUBY, *options, flags: [])
    @target = start_target("counts/contexts.rb", ruby:, flags:)
    @report = profile(@target, *options) { @target.call(call) }
    assert_consistent @report unless call == :in_ractors
    @report["contexts"].to_h { [_1["name"], _1] }
  end

  def counts_of(...) = contexts_of(...) && runs_and_items(@report)

  def assert_mix
    assert_equal({ "SmallJob" => [50, 1000], "GET /items/:id" => [50, 5000], "KeepingJob" => [5, 0],
                   "CountdownJob" => [1, 500], "SpikeJob" => [1, 0], "GET /lists" => [1, 32],
                   "GET /reset/:id/:id" => [1, 2] }, runs_and_items(@report))
  end

  on_each_ruby "requests and jobs are counted, with what they allocate" do |ruby|
    contexts = contexts_of(:mix, ruby)
    assert_mix
    assert_equal(%w[job request], ["SmallJob", "GET /lists"].map { contexts[_1]["kind"] })
    assert_in_epsilon 5e5, contexts["KeepingJob"]["live_total_bytes"], 0.02
    assert_in_epsilon 4e7, contexts["SpikeJob"]["allocated_total_bytes"], 0.01
    %w[peak_total_bytes largest_peak_bytes].each do |field|
      assert_in_epsilon 1e7, contexts["SpikeJob"][field], 0.01
    end
    assert_equal 1, @report["sites"].count { _1["class"] == "Item" }, "a site is listed once"
  end

  on_each_build "under YJIT", since: "3.1", needs: "YJIT" do |ruby|
    needs_jit ruby, "yjit"
    contexts_of(:mix, ruby, flags: %w[--yjit --yjit-call-threshold=1])
    assert_mix
  end

  on_each_build "jobs with no allocation between them are each counted" do |ruby|
    assert_equal({ "SmallJob" => [40, 80], "ModuleJob" => [60, 180] },
                 counts_of(:back_to_back, ruby))
  end

  on_each_build "threads are kept apart" do |ruby|
    assert_equal({ "GET /a" => [20, 400], "GET /b" => [20, 800], "GET /c" => [20, 1200] },
                 counts_of(:in_threads, ruby))
  end

  on_each_build "Fibers are kept apart, however many end with their requests" do |ruby|
    assert_equal({ "GET /a" => [3000, 6000], "GET /b" => [3000, 12_000] },
                 counts_of(:in_fibers, ruby))
  end

  on_each_build "Ractors have contexts", since: "3.0", needs: "Ractors" do |ruby|
    assert_equal({ "SmallJob" => [20, 8000] }, counts_of(:in_ractors, ruby))
  end

  on_each_build "a Rake task is a context, and gives way to its jobs" do |ruby|
    has_rake = system(ruby.path, "-rrake", "-e0", err: File::NULL)
    not_applicable "#{ruby.name} has no Rake" unless has_rake
    assert_equal({ "rake queue:work" => [1, 600], "SmallJob" => [5, 50] },
                 counts_of(:in_task, ruby))
  end

  def test_they_can_be_switched_off = assert_empty(contexts_of(:mix, SYSTEM_RUBY, "--no-contexts"))

  def test_a_saved_profile_is_grouped_and_focused_by_context
    contexts_of(:mix)
    File.write(file = "#{scratch}/profile.json", JSON.generate(@report))
    report = ->(*options) { memattach("report", file, *options).first }
    assert_match(/^Requests and jobs.*\n.*\n +1 .*38\.\d MiB .* SpikeJob$/, report.call)
    assert_match(/^ +1,000 .* Item$/, report["--focus", "^SmallJob$", "--by", "class"])
    assert_match(%r{^ +50 .* GET /items/:id$}, report["--by", "context"])
    assert_match(/^ +6,884 .*contexts.rb:8$/, report["--by", "app", "--focus", "^Item$"])
    assert_equal @report["contexts"], JSON.parse(report["-f", "json"])["contexts"]
    twice = JSON.parse(memattach("report", file, file, "-f", "json").first)
    assert_equal 100, twice["contexts"].find { _1["name"] == "SmallJob" }["count"]
  end

  def test_secrets_in_routes_need_strings
    contexts_of(:mix, SYSTEM_RUBY, "--strings")
    File.write(file = "#{scratch}/profile.json", JSON.generate(@report))
    assert_includes memattach("report", file, "--strings", "-f", "json").first, "example.org"
    refute_includes memattach("report", file, "-f", "json").first, "example.org"
  end
end
