# frozen_string_literal: true

require_relative "support/leak_hunt"

class LeaksTest < LeakHunt
  HARMLESS = %w[churn full_cache memo cleared window].freeze

  def test_a_slow_leak_beside_churn_and_caches
    target = start_kinds(HARMLESS + ["slow"])
    await_full_caches(target)
    before = fingerprint(target)
    report = leaks(target, "-d", 8, "--stack-rate", 1, status: GROWING)
    assert_equal ["Kinds::SLOW"], holders(report)
    assert_match(/slow/, finding(report, "Kinds::SLOW")["stack"].map { _1["method"] }.join)
    churn = report["findings"].select { _1["status"] == "churn" }
    assert_includes churn.flat_map { sites(_1) }, line_of("garbage")
    assert_untouched before, target
  end

  # The verdict on a cache that is cleared depends on when it is looked at, so the unit tests have
  # that case, at every period and phase.
  def test_caches_and_churn_are_clean
    target = start_kinds(HARMLESS - ["cleared"])
    await_full_caches(target)
    out, errors, status = memattach("leaks", "-p", target.pid, "-d", 6)
    assert_equal 0, status, out
    assert_match(/will pause.*--no-snapshot.*^memattach: attached/m, errors)
    assert_match(/\AVerdict: clean/, out)
    assert_match(/^  bounded .* Kinds::FULL$/, out)
    assert_empty(out.lines.reject { _1.chomp.size <= 100 })
  end

  def test_a_cache_that_fills_meanwhile_is_no_leak
    target = start_kinds(%w[filling_cache global])
    run = start_leaks(target, "-d", 6)
    await_snapshots(run, target, 3)
    target.evaluate("Kinds.limit")
    report = run.report(exit_status: GROWING)
    assert_equal ["$events"], holders(report)
    assert_includes holders(report, "bounded"), "Kinds::FILLING"
  end

  def test_an_idle_process_is_inconclusive
    report = leaks(start_target("leak_kinds.rb"), "-d", 2, status: INCONCLUSIVE)
    assert_equal "inconclusive", report["verdict"]
    assert_match(/idle.*under load/, report["notes"].join)
  end

  def test_too_short_a_run_says_what_to_run
    report = leaks(start_kinds(["global"]), "-d", 0.2, status: INCONCLUSIVE)
    assert_match(/memattach leaks -p \d+ -d 20/, report["notes"].join)
  end

  def test_growth_outside_the_ruby_heap_is_never_clean
    report = leaks(start_kinds(["native"]), "-d", 5, status: INCONCLUSIVE)
    assert_empty holders(report)
    assert_match(/RSS.*C extension/, report["notes"].join)
  end

  def test_without_snapshots_major_gcs_are_the_evidence
    target = start_kinds(%w[closures major_gc])
    run = start_leaks(target, "--no-snapshot")
    gcs = target.evaluate("GC.count")
    size = target.evaluate("Kinds::CALLBACKS.size")
    wait_until("it has leaked across major GCs") do
      target.evaluate("GC.count > #{gcs + 20} && Kinds::CALLBACKS.size > #{size + 500}")
    end
    run.signal("INT")
    report = run.report(exit_status: GROWING)
    refute_match(/pause/, run.errors)
    assert_equal [nil], holders(report).uniq
    assert_includes report["findings"].flat_map { sites(_1) }, line_of("CALLBACKS <<")
    assert_equal 0, report.dig("processes", 0, "snapshots")

    target = start_kinds(["closures"])
    target.evaluate("GC.disable")
    report = leaks(target, "-d", 1.5, "--no-snapshot", status: INCONCLUSIVE)
    assert_match(/major GCs/, report["notes"].join)
  end

  def test_several_processes_and_an_exit
    first, second = [%w[global], %w[global string_keys]].map { start_kinds(_1) }
    run = start_leaks(first, "-p", second.pid, "-d", 10)
    await_snapshots(run, second, 5)
    [first, second].each(&:close)
    report = run.report(exit_status: GROWING)
    assert_equal [first.pid, second.pid], finding(report, "$events")["pids"]
    assert_equal [second.pid], finding(report, "Kinds::BY_NAME")["pids"]
  end

  def test_ctrl_c_gives_a_verdict
    target = start_kinds(["global"])
    before = fingerprint(target)
    run = start_leaks(target)
    await_snapshots(run, target, 3)
    run.signal("INT")
    assert_equal ["$events"], holders(run.report(exit_status: GROWING))
    assert_untouched before, target
  end

  def test_why_looks_into_a_process
    target = start_kinds(%w[closures global])
    wait_until("it has leaked") { target.evaluate("$events.size") > 20 }
    out, = memattach("why", "Kinds::Item", "-p", target.pid)
    assert_match(/ \$events -> Array \(\d+\) -> Kinds::Item$/, out)
    assert_match(/ Kinds::CALLBACKS -> Array \(\d+\) -> Proc -> local kept: Kinds::Item$/, out)

    out, = memattach("why", line_of("Item.new"), "-p", target.pid, "-d", 0.5, "-f", "json")
    assert_includes JSON.parse(out)["paths"].map { _1["path"].sub(/ \(.*?\)/, "") },
                    "$events -> Array -> Kinds::Item -> .text: String"
    refute_match(/item \d/, out)
    out, = memattach("why", line_of("Item.new"), "-p", target.pid, "-d", 0.5, "--strings")
    assert_match(/"item \d+"/, out)
  end
end
