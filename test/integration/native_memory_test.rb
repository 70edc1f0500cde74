# frozen_string_literal: true

require_relative "support/native_case"

# The division of RSS has malloc's share right, or says that it is unknown.
class NativeMemoryTest < NativeCase
  ON_GLIBC = RUBIES.reject { _1.musl? || _1.name.end_with?("-stripped") }
  # By default the threshold rises with every mapped chunk that is freed.
  MAPPING = { "MALLOC_MMAP_THRESHOLD_" => "1000000" }.freeze

  def memory_of(target) = profile(target, "--native")["memory"]

  def assert_unknown(target)
    report = profile(target, "--native")
    assert_equal [nil, nil, nil, false],
                 report["memory"].values_at("malloc_used_bytes", "malloc_free_bytes",
                                            "malloc_arenas", "fragmented")
    assert_operator report.dig("memory", "heap_page_bytes"), :>, 0
    File.write(saved = "#{scratch}/profile.json", JSON.generate(report))
    assert_match(/malloc's memory, whose amount is unknown/,
                 memattach("report", saved).first.gsub(/\s+/, " "))
  end

  on_each_ruby "the parts of RSS", among: ON_GLIBC do |ruby|
    target = leaker(ruby)
    calm = profile(target, "--native")["memory"]
    refute calm["fragmented"]
    report = profile(target, "--native") { target.evaluate("Leaker.fragment(25_000)") }
    memory = report["memory"]
    assert memory["fragmented"]
    assert_in_delta 90_000_000, memory["malloc_free_bytes"], 5_000_000
    assert_in_delta 10_000_000, memory["malloc_used_bytes"] - calm["malloc_used_bytes"], 3_000_000
    pages = target.evaluate("GC.stat(:heap_allocated_pages)") * (ruby.since?("3.2") ? 64 : 16)
    assert_in_epsilon pages * 1024, memory["heap_page_bytes"], 0.25
    assert_operator memory["other_bytes"], :<, 20_000_000
  end

  on_each_ruby "mapped chunks", among: ON_GLIBC do |ruby|
    target = leaker(ruby, env: MAPPING)
    calm = memory_of(target)
    assert target.evaluate("Leaker.leak_mapped(14)")
    assert_in_delta 98_000_000, memory_of(target)["malloc_used_bytes"] - calm["malloc_used_bytes"],
                    1_000_000
  end

  on_each_ruby "arenas with several heaps", among: ON_GLIBC do |ruby|
    target = leaker(ruby, env: { "MALLOC_ARENA_MAX" => "2" })
    calm = memory_of(target)
    target.evaluate("Thread.new { 2000.times { Leaker.leak(50_000) } }.join; nil")
    memory = memory_of(target)
    assert_equal 2, memory["malloc_arenas"]
    assert_in_delta 100_000_000, memory["malloc_used_bytes"] - calm["malloc_used_bytes"], 3_000_000
  end

  on_each_ruby "a busy malloc is still measured", among: ON_GLIBC.first(1) do |ruby|
    target = leaker(ruby)
    target.call(:start_storm)
    target.evaluate("in_background { make_garbage(1) }")
    5.times { assert_operator memory_of(target)["malloc_used_bytes"], :>, 1_000_000 }
  end

  { "mapped chunks" => [15, 7_000_000], "a heap" => [2000, 50_000] }.each do |place, (count, bytes)|
    on_each_ruby "#{place} in a layout that is not known", among: ON_GLIBC do |ruby|
      target = leaker(ruby, env: MAPPING)
      refute_nil memory_of(target)["malloc_used_bytes"]
      assert_operator target.evaluate("Leaker.leak_disguised(#{count}, #{bytes})"), :>, 90_000_000
      assert_unknown target
    end
  end

  on_each_ruby "a main heap that goes on elsewhere", among: ON_GLIBC do |ruby|
    target = leaker(ruby)
    assert target.evaluate("Leaker.block_brk")
    target.evaluate("2000.times { Leaker.leak(50_000) }")
    assert_unknown target
  end
end
