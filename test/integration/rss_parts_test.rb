# frozen_string_literal: true

require_relative "support/classic_target"
require_relative "support/explaining"

# Memory of a known kind and amount lands in its own part of RSS.
class RssPartsTest < ExplainingTest
  { "its own malloc" => {}, "jemalloc" => JEMALLOC }.each do |allocator, env|
    on_each_build "used and free bytes with #{allocator}" do |ruby|
      target = start_parts(ruby:, env:)
      grown = growth(target) { target.call(:keep_strings, 20, MB) }
      assert_in_delta 20 * MB, grown["malloc_used"], MB
      grown = growth(target) { target.call(:fragment, 40_000) }
      assert_in_delta 11 * MB, grown["malloc_used"], 2 * MB
      assert_in_delta 30 * MB, grown["malloc_free"], 3 * MB

      pages = target.call(:keep_objects, 200_000)
      memory = parts_of(target)
      page_bytes = target.evaluate("GC::INTERNAL_CONSTANTS.fetch(:HEAP_PAGE_SIZE, 16_384)")
      assert_in_epsilon pages * page_bytes, memory["heap_page_bytes"], 0.03
      assert_in_delta kernel("Rss", target.pid), memory["rss_bytes"], MB
      assert_operator memory["other_bytes"], :<, MB
      own = ruby.musl? ? "musl" : "glibc"
      assert_equal env.empty? ? own : "jemalloc", memory["allocator"]
    end

    on_each_build "pages that were never written with #{allocator}" do |ruby|
      target = start_parts(ruby:, env:)
      grown = growth(target) do
        target.call(:keep_untouched, 200 * MB)
        target.call(:keep_zeros, 20 * MB)
        target.call(:map_memory, 10 * MB)
      end
      assert_in_delta 10 * MB, grown["other"], MB
      assert_in_delta grown["rss"] - (10 * MB), grown["malloc_used"], 2 * MB
    end

    on_each_build "stacks with #{allocator}" do |ruby|
      target = start_parts(ruby:, env:)
      target.call(:start_threads, 20, 1)
      { start_threads: [20, 400], start_fibers: [200, 50] }.each do |call, (count, levels)|
        grown = growth(target) { target.call(call, count, levels) }
        assert_operator grown["stack"], :>, [3 * MB, 0.65 * grown["rss"]].max, call
        assert_operator grown["other"], :<, MB / 4, call
      end
    end
  end

  def test_small_blocks_in_glibcs_fast_bins_are_free
    needs_glibc SYSTEM_RUBY, "A fast bin"
    not_applicable "Such Strings fit their slots" if SYSTEM_RUBY.since?("3.2")
    target = start_parts
    grown = growth(target) { target.call(:free_small_blocks, 200_000) }
    assert_operator grown["malloc_free"], :>, 20 * MB
  end

  on_each_build "stacks of M:N threads", since: "3.3", needs: "M:N threads" do |ruby|
    target = start_parts(ruby:, env: { "RUBY_MN_THREADS" => "1" })
    grown = growth(target) { target.call(:start_threads, 50, 300) }
    assert_operator grown["stack"], :>, [3 * MB, 0.8 * grown["rss"]].max
  end

  on_each_build "the main thread's deepest call" do |ruby|
    target = start_parts(ruby:, env: { "RUBY_THREAD_VM_STACK_SIZE" => (32 << 20).to_s })
    target.evaluate("def plain(levels); levels.zero? ? 0 : plain(levels - 1) + 1; end")
    grown = growth(target) { target.call(:plain, 100_000) }
    assert_operator grown["stack"], :>, [5 * MB, 0.9 * grown["rss"]].max
  end

  on_each_build "generated code", since: "3.2", needs: "YJIT" do |ruby|
    needs_jit ruby, "YJIT"
    target = start_parts(ruby:, flags: %w[--yjit --yjit-call-threshold=1])
    assert_operator parts_of(target)["jit_bytes"], :>, 0
  end

  def test_an_unknown_allocator_is_not_guessed_at
    needs_glibc SYSTEM_RUBY, "The preloaded allocator"
    target = start_parts(env: { "LD_PRELOAD" => Compiled.library("native/bump.c", "-O0") })
    grown = growth(target) { target.call(:keep_strings, 20, MB) }
    assert_in_delta 20 * MB, grown["other"], MB
    assert_equal [nil] * 3, parts_of(target).values_at("allocator", "malloc_used_bytes",
                                                       "malloc_free_bytes")
    text = flowed(explain(target))
    assert_includes text, "All of malloc's memory, and the rest"
    assert_includes text, "uses none of the allocators that memattach can measure"
    refute_includes text, "mapped it by itself"
  end

  def test_a_profilers_memory_is_set_apart
    target = start_parts
    profile(target) do
      target.call(:keep_objects, 200_000)
      memory = parts_of(target)
      assert_operator memory["memattach_bytes"], :>, MB / 4
      assert_operator memory["other_bytes"], :<, MB / 4
    end
    assert_equal 0, parts_of(target)["memattach_bytes"]
  end

  def test_a_classic_ruby_has_its_parts_and_no_holders
    report = explained(own(ClassicTarget.new(ClassicTarget.built("one executable"))))
    assert_operator report.dig("memory", "malloc_used_bytes"), :>, 0
    assert_equal [nil, []], [report.dig("memory", "heap_page_bytes"), report["holders"]]
    assert_match(/snapshots need 2\.5/, report["warnings"].first["message"])
  end
end
