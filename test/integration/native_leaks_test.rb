# frozen_string_literal: true

require_relative "support/native_case"

# `memattach leaks --native` names a C extension's leak, and nothing that the GC frees.
class NativeLeaksTest < NativeCase
  STATUSES = { clean: 0, growing: 3, inconclusive: 4 }.freeze

  def hunt(verdict, target, *arguments)
    run = own(Profiler.new("-p", target.pid, "-d", "5", *arguments, command: "leaks")).attached
    report = run.report(exit_status: run.wait.exitstatus)
    assert_equal [verdict.to_s, STATUSES[verdict]], [report["verdict"], run.wait.exitstatus],
                 report["text"].join("\n")
    report
  end

  def growing(report) = report["findings"].select { _1["status"] == "growing" }

  { "glibc" => {}, "jemalloc" => JEMALLOC }.each do |allocator, env|
    define_method("test_a_leak_is_named_under_#{allocator}") do
      target = leaker(env:).tap { _1.call(:start_leaking) }
      report = hunt(:growing, target, "--native")
      assert_equal [["leaker.so", "leak", nil]],
                   growing(report).map { _1.values_at("library", "function", "holder") }
      finding = growing(report).first
      assert_equal [[target.file, line_of("# steady")]],
                   finding["sites"].map { _1.values_at("file", "line") }
      assert_equal finding["objects"] * 20_000, finding["bytes"]
      assert_equal "Leaker.leak", finding["stack"].first["method"]
      assert_match(/Growing: blocks from malloc, in leaker.so!leak/, report["text"].join("\n"))
      assert_operator report.dig("memory", "rss_bytes"), :>, finding["bytes"]
    end
  end

  def test_it_needs_no_snapshot
    report = hunt(:growing, leaker.tap { _1.call(:start_leaking) }, "--native", "--no-snapshot")
    assert_equal ["leak"], growing(report).map { _1["function"] }
  end

  def test_blocks_that_the_gc_frees_are_no_leak
    assert_empty growing(hunt(:clean, leaker.tap { _1.call(:start_garbage) }, "--native"))
  end

  def test_blocks_of_objects_that_no_gc_has_reached_are_not_called_a_leak
    target = leaker.tap { _1.evaluate("GC.disable; in_background { Leaker.wrap }") }
    report = hunt(:inconclusive, target, "--native")
    assert_empty growing(report)
    assert_match(/may belong to objects that the GC has not reached/, report["notes"].join)
  end

  def test_fragmentation_is_named_with_its_remedy
    needs_glibc SYSTEM_RUBY, "measuring fragmentation"
    target = leaker.tap { _1.evaluate("Leaker.fragment(25_000)") }
    assert_match(/fragmentation is a likely cause.*jemalloc/m,
                 hunt(:inconclusive, target, "--native", "-d", "1")["text"].join(" "))
  end
end
