# frozen_string_literal: true

require_relative "support/live_test"

# --interval can run for days: it keeps what is live, and forgets the rest.
class IntervalsTest < LiveTest
  ROUNDS = 6
  TEMPLATES = 2000 # Their names take 6 MB.

  def setup
    @target = start_target("templates.rb")
    @profiler = own(Child.new(MEMATTACH, "-p", @target.pid, "--interval", 0.2, "-o",
                              "#{scratch}/%t.json"))
    @profiler.await(/attached/)
  end

  def test_memory_follows_what_is_live_and_survivors_keep_their_stacks
    before = profiler_kb
    ROUNDS.times { run_round }
    # On a busy machine, it may still be some intervals behind the target.
    wait_until("the profiler has forgotten the templates") { profiler_kb - before < 15_000 }

    @profiler.signal("INT")
    assert_predicate @profiler.wait, :success?
    last = files.map { JSON.parse(File.read(_1)) }.max_by { _1["started_at"] }
    assert_consistent last, slack: Float::INFINITY
    assert_equal({ "Object#checkout" => ROUNDS }, survivors(last, "Receipt"))
  end

  private

  def files = Dir["#{scratch}/*.json"]
  def profiler_kb = File.read("/proc/#{@profiler.pid}/status")[/^RssAnon:\s*(\d+)/, 1].to_i

  def run_round
    @target.call(:checkout)
    @target.call(:render, TEMPLATES)
    FileUtils.rm(files)
    wait_until("three more intervals are written") { files.size >= 3 }
  end

  # By the innermost Ruby method.
  def survivors(report, name)
    stacks = report["stacks"].select { report["sites"][_1["site"]]["class"] == name }
    stacks.each_with_object(Hash.new(0)) do |stack, sums|
      frame = report["frames"].values_at(*stack["frames"]).find { !_1["is_c"] }
      sums[frame["method"]] += stack["earlier_live"]
    end
  end
end
