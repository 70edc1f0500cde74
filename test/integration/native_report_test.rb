# frozen_string_literal: true

require "zlib"
require_relative "support/saved_profiles"

# Blocks from malloc in saved profiles: every format, filters, sums and differences.
class NativeReportTest < Minitest::Test
  include SavedProfiles

  def blocks(allocated, live, size)
    { allocated:, freed: allocated - live, live:, allocated_bytes: allocated * size,
      live_bytes: live * size }
  end

  def native_profile(live: 40, function: "parse", free: 1 << 20, **others)
    profile(native: [{ file: "/srv/app/lib/feed.rb", line: 4, library: "xml.so", function:,
                       **blocks(50, live, 1024) },
                     { file: "(none)", line: 0, library: "libz.so.1", function: "zcalloc",
                       **blocks(9, 1, 100) }],
            native_frames: [frame("Feed#read", "/srv/app/lib/feed.rb", 4),
                            frame("Poller#run", "/srv/app/lib/poller.rb", 2)],
            native_stacks: [{ site: 0, frames: [0, 1], **blocks(50, live, 1024) }],
            memory: { rss_bytes: 100 << 20, heap_page_bytes: 10 << 20, malloc_used_bytes: 20 << 20,
                      malloc_free_bytes: free, malloc_arenas: 9 }, **others)
  end

  def report(*arguments, **parts) = output_of("report", save(native_profile(**parts)), *arguments)
  def json_of(*arguments) = JSON.parse(output_of(*arguments, "-f", "json"))

  def test_text_has_callers_sites_and_the_parts_of_rss
    text = report
    assert_includes text, "Malloc gave out 59 blocks (50.9 KiB); 18 freed, 41 live (40.1 KiB)."
    assert_match(%r{^ +50 +50.0 KiB +40 +40.0 KiB +xml.so!parse +lib/feed.rb:4$}, text)
    assert_match(/10.0 MiB in Ruby's heap pages, 20.0 MiB in use.*69.0 MiB besides/,
                 text.split.join(" "))
    refute_match(/fragmentation/, text)
    assert_match(/Poller#run/, report("--by", "stack"))
  end

  def test_fragmentation_is_noted_in_every_format
    %w[text collapsed speedscope html].each do |format|
      assert_match(/MALLOC_ARENA_MAX=2/, report("-f", format, free: 50 << 20), format)
    end
    assert_includes Zlib.gunzip(report("-f", "pprof", free: 50 << 20)), "MALLOC_ARENA_MAX=2"
  end

  def test_the_formats_with_stacks_have_them
    assert_includes report("-f", "collapsed", "--sort", "bytes").lines,
                    "(malloc);Poller#run (lib/poller.rb:2);Feed#read (lib/feed.rb:4);" \
                    "xml.so!parse 40960\n"
    profiles = JSON.parse(report("-f", "speedscope"))["profiles"]
    assert_equal 41_060, profiles.find { _1["name"].start_with?("Malloc: live bytes") }["endValue"]
    assert_match(/malloc_inuse_space.*xml\.so!parse/m, Zlib.gunzip(report("-f", "pprof")).b)
    assert_match(/Malloc: flame graph.*Parts of RSS/m, report("-f", "html"))
  end

  def test_focus_matches_libraries_functions_and_frames
    { "^libz" => "9", "parse$" => "50", "Poller" => "~50" }.each do |focus, count|
      assert_includes report("--focus", focus), "Malloc gave out #{count} blocks"
    end
    assert_includes report("--ignore", "xml"), "Malloc gave out 9 blocks"
  end

  def test_json_reads_back_and_names_stay_text
    first = report("-f", "json", function: "a!b#{HOSTILE}")
    assert_equal first, output_of("report", save(first), "-f", "json")
    assert_equal ["xml.so", "a!b#{HOSTILE}"],
                 JSON.parse(first)["native"].first.values_at("library", "function")
    refute_match(/[\e\u202E]/, report(function: HOSTILE))
  end

  def test_a_profile_without_them_has_no_trace_of_them
    assert_empty json_of("report", save).keys.grep(/native|memory/)
    refute_match(/malloc/i, output_of("report", save))
  end

  def test_processes_add_up
    files = [save(native_profile, "a.json"), save(native_profile(pid: 42), "b.json")]
    sum = json_of("report", *files)
    assert_equal 81_920, sum["native"].first["live_bytes"]
    assert_equal 200 << 20, sum["memory"]["rss_bytes"]
    assert_includes output_of("report", files.first, save(profile(pid: 43))), "only some of these"
  end

  def test_intervals_keep_what_is_still_live
    later = native_profile(live: 5, started_at: 1_700_000_010, attached_at: 1_700_000_000)
    later[:native].first.merge!(earlier_live: 30, earlier_bytes: 30 * 1024)
    joined = json_of("report", save(native_profile, "a.json"), save(later, "b.json"))
    assert_equal [100, 35, 35 * 1024],
                 joined["native"].first.values_at("allocated", "live", "live_bytes")
    assert_equal 100 << 20, joined["memory"]["rss_bytes"]
  end

  def test_a_diff_shows_what_grew
    files = [save(native_profile(live: 10), "a.json"), save(native_profile, "b.json")]
    assert_match(%r{\+30.0 KiB +xml.so!parse +lib/feed.rb:4$}, output_of("diff", *files))
    changes = json_of("diff", *files)["native"].map { [_1["function"], _1["change"]["live_bytes"]] }
    assert_equal [["parse", 30_720]], changes
    assert_includes output_of("diff", files.first, save), "only one profile was taken with --native"
  end

  def test_damage_is_refused
    assert_refused 1, /native stacks.*not there/, "report", save(native_profile(native_frames: []))
    assert_refused 1, /in native\[0\], "library" is missing/, "report",
                   save(native_profile(native: [{ file: "a", line: 1 }]))
  end
end
