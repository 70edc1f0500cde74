# frozen_string_literal: true

require_relative "support/saved_profiles"

# Contexts in `diff` and in exports, from saved profiles with known counts.
class ContextsFilesTest < Minitest::Test
  include SavedProfiles

  INDEX = "OrdersController#index"
  ORDER = "/srv/app/app/models/order.rb"

  def test_more_runs_of_the_same_code_are_no_change
    files = [save("a", INDEX => [20, 1000], "MailJob" => [9, 10]),
             save("b", INDEX => [30, 1000], "MailJob" => [3, 10], "NewJob" => [5, 9000])]
    text = output_of("diff", *files, "--max-increase", "0")
    assert_match(/^Within --max-increase 0%/, text)
    assert_match(/^No row differs/, text)
    assert_match(/^Not compared.*\n.*\n +0, 5 .* NewJob\n +- .*\(no request or job\)$/, text)
    json = JSON.parse(output_of("diff", *files, "-f", "json"))
    assert_equal [23, [], []], json["per_run"].values_at("runs", "classes", "sites")
    assert_equal 55_390, json.dig("totals", "change", "allocated"), "these stay totals"
    assert_equal 3, invoke("diff", *files, "--no-contexts", "--max-increase", "50").last
  end

  def test_a_rise_in_each_run_is_found_in_fewer_runs
    files = [save("a", INDEX => [30, 1000], "MailJob" => [9, 10]),
             save("b", INDEX => [10, 1200], "MailJob" => [9, 10])]
    text, _, status = invoke("diff", *files, "--max-increase", "19.5%")
    assert_equal 3, status
    assert_match(/^Bytes allocated by each run of #{INDEX}: \+20\.0%/, text)
    assert_match(%r{^ +\+2,000 .*String .*rack/utils.rb:5$}, text)
    assert_equal 0, invoke("diff", *files, "--max-increase", "20.5").last
    assert_equal 0, invoke("diff", *files.reverse, "--max-increase", "0").last
    assert_equal 0, invoke("diff", *files, "--max-increase", "1", "--ignore", "Orders").last
    json = JSON.parse(invoke("diff", *files, "--max-increase", "5", "-f", "json").first)
    assert json.dig("max_increase", "exceeded")
    assert_in_delta 20, json.dig("per_run", "by_context", 0, "bytes_percent")
  end

  def test_few_samples_of_bytes_prove_no_rise
    status = lambda do |*sizes|
      files = sizes.map { |samples| save(samples.to_s, { INDEX => [10, 1] }, samples) }
      invoke("diff", *files, "--max-increase", "10").last
    end
    assert_equal [0, 3], [status[20, 30], status[2000, 3000]]
  end

  def test_a_task_that_runs_jobs_is_not_compared
    files = [save("a", "rake jobs:work" => [1, 2000], "MailJob" => [20, 10]),
             save("b", "rake jobs:work" => [1, 3000], "MailJob" => [30, 10])]
    assert_equal 0, invoke("diff", *files, "--max-increase", "1").last
    files = [save("a", "rake import" => [1, 2000]), save("b", "rake import" => [1, 3000])]
    assert_equal 3, invoke("diff", *files, "--max-increase", "1").last
  end

  def test_without_contexts_the_limit_is_on_totals
    File.write(path("a"), JSON.generate(profile))
    File.write(path("b"), JSON.generate(profile(leaked: 133)))
    assert_equal([3, 0], %w[9 11].map { invoke("diff", "a", "b", "--max-increase", _1).last })
    assert_refused 2, /a percentage/, "diff", "a", "b", "--max-increase", "-1"
    assert_refused 1, /only one counts/, "diff", "a", save("c", {}), "--max-increase", "1"
  end

  def test_exports_have_the_context_at_the_root_or_only_the_application
    file = save("a", INDEX => [2, 50], "MailJob" => [1, 7])
    total = "Order#total (app/models/order.rb:3)"
    escape = "Rack::Utils.escape (rack-3.0.8/lib/rack/utils.rb:5)"
    site = "rack-3.0.8/lib/rack/utils.rb:5"
    { "context" => ["#{INDEX};#{total};#{escape};String 100", "MailJob;#{site};String 7",
                    "(no request or job);#{site};String 150"],
      "app" => ["#{total};String 257"] }.each do |by, lines|
      collapsed = output_of("report", file, "--by", by, "-f", "collapsed").lines(chomp: true)
      assert_equal lines.sort, collapsed.grep_v(/ 0$/).sort
      assert_equal lines.sort, speedscope_lines(file, by).sort
    end
  end

  private

  def speedscope_lines(file, by)
    json = JSON.parse(output_of("report", file, "--by", by, "-f", "speedscope"))
    stacks = json["profiles"].first.values_at("samples", "weights").transpose.group_by(&:first)
    stacks.map do |frames, samples|
      names = frames.map { json.dig("shared", "frames", _1, "name") }
      "#{names.join(';')} #{samples.sum(&:last)}"
    end
  end

  # `runs` has, by context, how many ran and the objects of each. The server allocates 50 for each
  # run. The first context has the only stack, and that many samples of 32 KiB.
  def save(name, runs, samples = 0)
    parts = runs.map { |context, (count, objects)| { name: context, **counts(count * objects, 0) } }
    all = counts(runs.values.sum { |count, objects| count * (objects + 50) }, 0)
    [all, *parts.first(1)].each do |sampled|
      sampled.merge!(allocated_total_bytes: sampled[:allocated_bytes] + (samples * 32_768),
                     live_total_bytes: 0, peak_total_bytes: 0, byte_samples: samples)
    end
    data = profile(totals: all, total_bytes_counted: true, contexts: contexts(runs),
                   sites: [{ file: RACK, line: 5, class: "String", **all, contexts: parts }],
                   frames: [frame("Rack::Utils.escape", RACK, 5), frame("Order#total", ORDER, 3)],
                   stacks: parts.first(1).map { stack(_1) })
    name.tap { File.write(path(name), JSON.generate(data)) }
  end

  def stack(part) = { site: 0, frames: [0, 1], samples: 1, context: part[:name], **part }

  def contexts(runs)
    runs.map { |name, (count, _)| { name:, kind: name == INDEX ? "request" : "job", count: } }
  end
end
