# frozen_string_literal: true

require_relative "support/profile_pages"

# The pages of profiles with known counts, in a real browser.
class HtmlTest < Minitest::Test
  include ProfilePages

  def test_the_verdict_comes_first
    show
    assert_equal "30 objects survived two GCs; 100% of them came from lib/events.rb:8 (Proc).",
                 browser.text("main > :first-child h1")
    assert_equal ["Time line", "Flame graph", "Tables"], browser.texts("h2")
    assert_equal ["1,030", "40", "30", "60.0 MiB"], browser.texts(".tiles b")
    browser.click(".plot svg")
    assert_match(/\Aat [45][\d.]* s/, browser.texts("figcaption .faint").first)
    assert_equal output_of("report", "saved.json"), browser.text("#text pre")
    assert_equal File.read(path("page.html"), encoding: "UTF-8"),
                 output_of("report", "saved.json", "-f", "html")
    assert_includes browser.text("#licences"), "Apache License"
  end

  def test_the_headline_sums_a_line_over_its_classes
    show(shop_profile)
    assert_equal "68 objects survived two GCs; 56% of them came from lib/cart.rb:9 " \
                 "(String and Array).", browser.text("h1")
  end

  def test_the_flame_graph_zooms_and_changes_its_measure
    show
    importer = "Importer#run (lib/importer.rb:3): ~750, 72.8%"
    assert_includes boxes, importer
    browser.click(".boxes g", "Cart#total")
    refute_includes boxes, importer
    assert_includes boxes, "String: ~250, 24.3%"
    browser.click(".flame button", "Zoom out")
    assert_includes boxes, importer
    browser.click(".flame button", "Live bytes")
    assert_equal ["String: ~500 B, 25.0%", "Proc: ~1.5 KiB, 75.0%"].sort,
                 boxes.grep(/\A(String|Proc)/).sort
    refute_includes boxes.join, "(no stack was taken)"
    browser.click(".flame button", "All frames")
    assert_includes boxes.join, "(no stack was taken)"
  end

  def test_the_flame_graph_finds_frames
    show
    { "rack::utils" => "matches ~1,000", "/^(Cart|Proc)/" => "matches ~280",
      '"lib/cart.rb:9"' => "matches ~250", '"lib/cart.rb"' => "matches 0",
      "(lib" => "matches ~1,000", "/(/" => "not a regular expression" }
      .each { assert_equal _2, search(_1), _1 }
  end

  def test_spaces_and_the_order_of_words_do_not_matter_in_a_search
    show
    ["cart ", " total  CART", ' "lib/cart.rb:9" ', "/^Cart/ "]
      .each { assert_equal "matches ~250", search(_1), _1 }
    assert_equal ["matches 0", nil], [search('"all"'), search(" ")]
    ["events ", " events proc"].each do |query|
      browser.type(".tables input", query)
      assert_equal ["lib/events.rb:8"], table.map(&:last), query
    end
  end

  def test_a_match_can_be_seen_however_narrow_or_hidden_it_is
    saved = profile(totals: counts(1_000_030, 40))
    saved[:sites][0].merge!(counts(1_000_000, 10))
    saved[:stacks][0].merge!(counts(999_750, 0), frames: [0, 3, 1])
    saved[:frames] << frame("Rack::Builder#call", RACK, 70)
    show(saved)
    refute_includes boxes.join, "Builder"
    assert_equal "matches ~999,750", search("builder")
    assert_match(/\ARack::Builder#call/, browser.text(".boxes g:has([fill='var(--match)'])"))
    assert_equal "matches ~250", search("cart")
    assert_equal ["all: ~1,000,030, 100%"],
                 browser.texts(".boxes g:has([fill='var(--match-below)']) title")
    browser.click(".flame button", "Only matches")
    assert_includes boxes, "Cart#total (lib/cart.rb:9): ~250, <0.1%"
  end

  def test_a_zoom_outlasts_a_resize
    show
    browser.click(".boxes g", "Cart#total")
    zoomed = boxes
    browser.resize(700)
    assert_equal zoomed, boxes
    assert_operator browser.evaluate("document.querySelector('.boxes svg').clientWidth"), :<, 700
    browser.click(".flame button", "Zoom out")
    assert_includes boxes.join, "Importer#run"
  end

  def test_the_flame_graph_by_keyboard
    show
    browser.click(".flame input")
    browser.press("Tab", "ArrowDown", "ArrowRight")
    assert_equal "~250, 24.3% Cart#total (lib/cart.rb:9)", browser.text(".pointed")
    browser.press("Enter")
    refute_includes boxes.join, "Importer#run"
    browser.resize(700)
    browser.press("ArrowDown", "ArrowDown")
    assert_equal "~250, 24.3% String", browser.text(".pointed")
    browser.press("Escape")
    assert_includes boxes.join, "Importer#run"
    browser.press("Tab")
    assert_equal "Sites2", focused
  end

  def test_charts_and_rows_by_keyboard
    show
    browser.evaluate("document.querySelector('.plot svg').focus()")
    browser.press(*["ArrowLeft"] * 4)
    assert_equal "at 9 s", browser.texts("figcaption .faint").first
    browser.click("th button", "Site")
    browser.press("Tab", "Enter")
    assert_equal "Proc at lib/events.rb:8: 30, 2.9%", boxes.first
    assert browser.evaluate("document.activeElement.matches('.flame')")
  end

  def test_names_stay_whole_at_any_width
    show(shop_profile.tap { _1[:sites][0][:class] = "ActiveRecord::#{'Associations' * 9}" })
    at_each_width { assert_names_whole }
    browser.click(".tables .choice button", "Files")
    assert_names_whole
  end

  def test_only_estimates_are_marked
    show(profile.tap { _1[:sites][0][:byte_samples] = 3 })
    assert_equal [false, true, false, false, true, true], table.first[0, 6].map { _1[0] == "~" }
  end

  def test_tables_sort_and_filter
    show
    leak = ["30", "1.2 KiB", "30", "30", "1.5 KiB", "1.2 KiB", "Proc", "lib/events.rb:8"]
    assert_equal [leak, "~75% from lib/importer.rb:3"], [table.last, browser.text(".row-note")]
    browser.click("th button", "Survived")
    assert_equal leak, table.first
    browser.click("th button", "Survived")
    assert_equal leak, table.last
    browser.type(".tables input", "RACK")
    browser.click(".tables .choice button", "Gems")
    assert_equal [%w[1,000 rack]], table.map { _1.values_at(0, -1) }
  end

  def test_options_choose_what_is_shown
    show(profile, "--by", "class", "--sort", "live")
    assert_equal %w[Proc String], table.map(&:last)
    assert_equal "all: ~40, 100%", boxes.first
    show(profile, "--focus", "Cart")
    assert_equal ["~250"], table.map(&:first)
    assert_says_the_same output_of("report", "saved.json", "--focus", "Cart")
  end

  def test_every_caveat_is_there
    long = { code: "incomplete", message: "the VM counted more. #{'word ' * 40}#{'x' * 150}." }
    show(profile(dropped: 7, sample_rate: 10, ending: "not_restored", warnings: [long]))
    assert_equal ["Warning: #{long[:message]}", "Warning: 7 events were dropped",
                  "Warning: a process was NOT restored"],
                 browser.texts(".verdict .warning").map { _1[/\AWarning: [^,:]*/] }
    assert_includes browser.text(".verdict"), "every count is an estimate, from 1 object in 10"
    assert_equal %w[~1,000 ~30], table.map(&:first)
    show(profile(stack_rate: 0, stacks: [], buffers_measured: false))
    assert_match(/taken without stacks.*Bytes are heap slots only/m, browser.text(".note"))
  end

  def test_several_processes_and_none_of_their_objects
    show(profile, save(profile(pid: 42, leaked: 70), "other.json"))
    assert_equal ["PID 41: 60.0 MiB", "PID 42: 60.0 MiB"],
                 browser.texts(".chart:first-child .legend span")
    browser.click(".tables .choice button", "Processes")
    assert_equal [%w[1,070 42], %w[1,030 41]], table.map { _1.values_at(0, -2) }
    show(profile(sites: [], stacks: [], timeline: [], totals: counts(0, 0)))
    assert_includes browser.text(".verdict"), "Nothing was allocated"
  end

  def test_hostile_names_stay_text
    saved = JSON.generate(hostile_profile).gsub("</script>") { MARKUP.to_json[1..-2] }
    show(saved, "--strings") # masking would cut the markup in the command line short
    assert_only_text
    [".subject", "h1", ".warning", ".tables", ".boxes", "#text"].each do |part|
      assert_includes browser.text(part), MARKUP[0, 23], part
    end
    assert_includes boxes.join, "\\x0A\\x1B[2J\\xE2\\x80\\xAE#{MARKUP}%s\\ 日本語"
  end

  def test_the_policy_stops_requests_and_other_scripts
    show
    assert_equal %w[connect-src img-src script-src-elem], browser.evaluate(<<~JS).sort
      new Promise((resolve) => {
        const stopped = [];
        addEventListener("securitypolicyviolation", (event) => {
          if (stopped.push(event.effectiveDirective) === 3) resolve(stopped);
        });
        fetch("data:,").catch(() => {});
        new Image().src = "page.html";
        document.body.append(Object.assign(document.createElement("script"), { text: "1" }));
      })
    JS
    show
  end

  def test_light_dark_narrow_and_without_scripts
    background = "getComputedStyle(document.documentElement).backgroundColor"
    show(dark: true)
    dark = browser.evaluate(background)
    show(width: 400)
    assert_operator browser.evaluate("document.documentElement.scrollWidth"), :<=, 400
    refute_equal dark, browser.evaluate(background)
    browser.click("nav button", "Light")
    assert_equal dark, browser.evaluate(background)
    show(scripts: false)
    assert_includes browser.text("#text[open]"), "Allocated 1,030 objects"
  end

  def test_a_page_that_is_cut_short_says_so
    File.binwrite(path("cut.html"), output_of("report", save, "-f", "html").b[0..-200])
    open_page(path("cut.html"))
    assert_includes browser.text("main"), "cut short"
  end

  # Its rarest site has the only survivor, and its first stack is very deep.
  def large_profile(size)
    sites = (0...size).map do |i|
      { file: "/srv/app/a.rb", line: i, class: "String", **counts(size - i, 0) }
    end
    sites.last.merge!(counts(1, 1, 1))
    stacks = sites.each_with_index.map do |site, i|
      { site: i, frames: [i] * (i.zero? ? 20_000 : 18), **site.except(:file, :line, :class) }
    end
    profile(sites:, stacks:, frames: Array.new(size) { frame("A#m#{_1}", "/srv/app/a.rb", _1) },
            totals: counts((1..size).sum, 1, 1))
  end

  def test_a_large_profile_is_bounded_and_says_so
    show(JSON.generate(large_profile(11_000)))
    assert_match(/\d boxes, each of at most .* are left out.*7,999 of 11,000 rows are left out/m,
                 browser.text(".note"))
    assert_equal "all: ~60,505,500, 100%", boxes.first
    assert_match(/\Amatches at least /, search("String"))
    browser.click(".tables .more button")
    assert_equal 100, table.size
    browser.click("th button", "Survived")
    assert_equal "a.rb:10999", table.first.last
    browser.click(".flame button", "Survived")
    assert_includes boxes, "A#m10999 (a.rb:10999): ~1, 100%"
    browser.click(".tables .choice button", "Files")
    browser.click(".tables td", "60,505,500")
    assert_equal "a.rb: 60,505,500, 100%", boxes.first
    assert_includes boxes.join, "(narrow stacks, left out of this page)"
  end
end
