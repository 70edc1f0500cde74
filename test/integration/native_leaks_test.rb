# frozen_string_literal: true

require_relative "support/leak_hunt"
require_relative "support/native_case"

# `memattach leaks --native` names a C extension's leak, and nothing that the GC frees.
class NativeLeaksTest < NativeCase
  include LeakHunt

  { "glibc" => {}, "jemalloc" => JEMALLOC }.each do |allocator, env|
    define_method("test_a_leak_is_named_under_#{allocator}") do
      target = leaker(env:)
      report = finish_with("growing", hunt(target, "--native") { target.call(:leak_steadily, 300) })
      assert_equal [["leaker.so", "leak", nil]],
                   findings(report, "growing").map { _1.values_at("library", "function", "holder") }
      finding = findings(report, "growing").first
      assert_equal [[target.file, line_of("# steady")]],
                   finding["sites"].map { _1.values_at("file", "line") }
      assert_equal finding["objects"] * 20_000, finding["bytes"]
      assert_equal "Leaker.leak", finding["stack"].first["method"]
      assert_match(/Growing: blocks from malloc, in leaker.so!leak/, report["text"].join("\n"))
      assert_operator report.dig("memory", "rss_bytes"), :>, finding["bytes"]
    end
  end

  # The pauses between 2000 blocks last long enough for three readings.
  def test_it_needs_no_snapshot
    target = leaker
    run = start_leaks(target, "--native", "--no-snapshot")
    target.evaluate("in_background { warn 'enough' if leak_steadily(1) == 2000 }")
    target.await(/enough/)
    assert_equal ["leak"], findings(finish_with("growing", run), "growing").map { _1["function"] }
  end

  def test_blocks_that_the_gc_frees_are_no_leak
    target = leaker.tap { _1.call(:make_garbage, 200) }
    finish_with "clean", hunt(target, "--native") { target.call(:make_garbage, 50) }
  end

  def test_fragmentation_is_named_with_its_remedy
    needs_glibc SYSTEM_RUBY, "measuring fragmentation"
    target = leaker.tap { _1.evaluate("Leaker.fragment(25_000)") }
    report = finish_with("inconclusive", hunt(target, "--native", rounds: 0))
    assert_match(/fragmentation is a likely cause.*jemalloc/m, report["text"].join(" "))
  end
end
