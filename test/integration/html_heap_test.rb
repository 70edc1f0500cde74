# frozen_string_literal: true

require_relative "support/leak_hunt"
require_relative "support/pages"

# The pages of real processes, in a real browser.
class HtmlHeapTest < LiveTest
  include LeakHunt
  include Pages

  MALLOC_TABLES = ".tables ~ .tables"

  def page = "#{scratch}/page.html"

  def show(*arguments)
    _, errors, status = memattach(*arguments, "-o", page)
    assert_equal 0, status, errors
    open_page(page)
  end

  def shelves(books)
    start_target("shelves.rb").tap { _1.call(:stock, MARKUP, books) }
  end

  def fact(term) = browser.texts(".details dd")[browser.texts(".details dt").index(term)]
  def follow(start) = browser.click(".details .object", start)

  def assert_remembered(part)
    before = browser.text(part)
    browser.reload
    assert_equal before, browser.text(part)
    open_page(browser.evaluate("location.href").delete_prefix("file://"))
    assert_equal before, browser.text(part)
  end

  def test_from_a_holder_down_to_a_string_and_back
    show("heap", "-p", shelves(100_000).pid, "--strings")
    rss, holder = browser.texts("h1")
    assert_match(/\AThe RSS of the process is /, rss)
    assert_match(/\AThe largest holder is LIBRARY -> .*img.* -> @books, /, holder)
    assert_includes boxes.grep(/\ABook: /).join, "MiB"
    assert_match(/This page has [\d,]+ of the 2\d\d,\d+ objects/, browser.text(".note"))
    assert_operator File.size(page), :<, 4 << 20

    browser.click(".tables .link", "LIBRARY")
    assert_equal "Array100,000 entries", browser.text(".details h3")
    assert_match(/ in 200,001 objects/, fact("Retains"))
    assert_match(/99,9\d\d left out of this page/, browser.text(".details .note"))
    follow("Book")
    assert_equal "3.8 MiB in 2 objects", fact("Retains")
    follow("")
    assert_includes browser.text(".details h3"), %(bytes: "#{MARKUP[0, 30]})
    assert_match(/\ABook 0x\h+, as \.title\z/, fact("Held by"))
    browser.go(-1)
    assert_equal "Book", browser.text(".details h3")
    assert_remembered(".browser")
    at_each_width { assert_names_whole }
    assert_only_text
  end

  def test_from_a_class_up_to_its_holder_in_a_saved_snapshot
    saved = "#{scratch}/heap.json"
    assert_equal 0, memattach("heap", "-p", shelves(30).pid, "--strings", "-o", saved).last
    show("report", saved)
    assert_says_the_same memattach("report", saved).first
    refute_includes File.binread(page), "#{'.' * 20}\\\"", "contents need --strings"
    browser.click(".tables .choice button", "Classes")
    browser.type(".tables input", "book")
    assert_equal [%w[30 Book]], browser.rows(".tables").map { _1.last(2) }
    browser.click(".tables .link", "Book")
    assert_equal [25, "5 left out of this page"],
                 [browser.texts(".members .object").size, browser.text(".members .note")]
    holders = Array.new(4) { fact("Held by").tap { browser.click(".details dd .link") } }
    assert_equal %w[Array Shelf Hash Class], holders.map { _1[/\w+/] }
    assert_equal "Class Object, as ::LIBRARY", holders.last
    assert_match(/this is a root/, fact("Held by"))
    open_page("#{page}#objects.row=none&objects.object=0x1")
    assert_equal ["a row", "an object"],
                 browser.text(".browser").scan(/The link names (\w+ \w+)/).flatten
  end

  def test_a_holder_past_the_limit_of_the_page_is_named
    show("explain", "-p", start_target("shelves.rb").tap { _1.call(:hang, 20_000) }.pid)
    browser.click(".tables .choice button", "Classes")
    browser.type(".tables input", "Pendant")
    browser.click(".tables .link", "Pendant")
    steps = browser.evaluate(<<~JS)
      (function climb(steps) {
        const holder = document.querySelector(".details dd .link");
        return holder ? (holder.click(), climb(steps + 1)) : steps;
      })(0)
    JS
    assert_operator steps, :>, 60
    assert_match(/\ALink 0x\h+ \(not a root: .* this page's limit\)\z/, fact("Held by"))
    browser.type(".tables input", "Link")
    browser.click(".tables .link", "Link")
    assert_match(/\A\(roots\) \(global variables\)/, fact("Held by"))
    at_each_width { assert_names_whole }
  end

  def test_malloc_has_a_flame_graph_and_tables_of_its_own
    script = "KEPT = Array.new(5000) { 'x' * 4096 }"
    _, errors, status = memattach("run", "--native", "-o", page, "--", SYSTEM_RUBY, "-e", script)
    assert_equal 0, status, errors
    open_page(page)
    assert_includes browser.text(".verdict"), "Malloc gave out"
    assert_equal ["Malloc: flame graph", "Malloc: tables"], browser.texts("h2").last(2)
    %w[Sites Callers Gems].each do |tab|
      browser.click("#{MALLOC_TABLES} .choice button", tab)
      browser.click("#{MALLOC_TABLES} .link")
      of_objects, of_malloc = browser.texts(".chosen-row")
      assert_empty of_objects
      assert_includes of_malloc, "Live bytes: #{browser.rows(MALLOC_TABLES).first[4]}, "
    end
  end

  def test_a_verdict
    run = hunt(start_kinds(%w[global]), file: "page.html").tap { _1.signal("INT") }
    assert_equal STATUSES["growing"], run.wait.exitstatus, run.errors
    assert_includes run.errors, "the verdict is growing; the report is in #{run.output}"
    open_page(run.output)
    assert_match(/\AVerdict: growing, in 1 place/, browser.text("main > .bad:first-child h1"))
    assert_equal ["Growing$events"], browser.texts(".finding.bad h3")
    assert_includes browser.text(".finding.bad td"), site_of("Item.new")
    assert_equal 1, browser.texts(".finding.bad .line").size
    assert_empty ["Time line", "Flame graph", "Tables"] - browser.texts("h2")
    assert_says_the_same browser.text("#text pre")
    at_each_width { assert_names_whole }
    browser.click(".finding.bad .link")
    row = browser.rows(".finding.bad").first.last(2).join(" at ")
    assert_match(/\A#{Regexp.escape(row)}: ~?[1-9]/, boxes.first)
  end

  def test_a_saved_verdict_of_this_release
    run = start_leaks(start_target("idle.rb"), "-d", 1)
    report = assert_verdict("inconclusive", run)
    text, = memattach("report", run.output)
    show("report", run.output)
    assert_equal "Verdict: inconclusive.", browser.text(".doubtful h1")
    assert_says_the_same text
    refute_empty report["notes"]
    report["notes"].each { assert_includes browser.text(".verdict"), _1.delete("`") }
  end

  def test_a_saved_verdict_of_the_first_release_with_hostile_names
    saved = File.read("#{FIXTURES}/verdicts/v1.json")
    hostile = saved.gsub(/QUOTES|Quote|pricing/) { "\e\u202E#{MARKUP}".to_json[1..-2] }
    File.write("#{scratch}/leaks.json", "\uFEFF#{hostile.gsub("\n", "\r\n")}")
    show("report", "#{scratch}/leaks.json")
    assert_equal 3, browser.texts(".finding").size
    [".finding h3", ".finding td", ".stack"].each { assert_includes browser.text(_1), MARKUP }
    assert_includes browser.rows("h2 + .card").map { _1.last(2) }, ["churn", "lib/search.rb:6"]
    assert_equal 2, browser.texts(".charts .line").size
    assert_only_text
    refute_match(/[\e\u202E]/, memattach("report", "#{scratch}/leaks.json").first)
  end

  def test_a_finding_keeps_its_names_whole_and_remembers_its_stack
    saved = JSON.parse(File.read("#{FIXTURES}/verdicts/v1.json"))
    saved["findings"].each { _1["stack"] = _1["stack"] * 4 if _1["stack"] }
    File.write("#{scratch}/leaks.json", JSON.generate(saved))
    show("report", "#{scratch}/leaks.json")
    at_each_width { assert_names_whole }
    frames = browser.texts(".frame").size
    browser.click(".stack .link", "Show all")
    assert_operator browser.texts(".frame").size, :>, frames
    assert_remembered(".finding")
  end

  def test_a_finding_in_malloc_counts_blocks
    saved = JSON.parse(File.read("#{FIXTURES}/verdicts/v1.json"))
    saved["findings"] = [saved["findings"][1].merge("holder" => nil, "library" => "leaker.so",
                                                    "function" => "leak")]
    File.write("#{scratch}/leaks.json", JSON.generate(saved))
    show("report", "#{scratch}/leaks.json")
    assert_includes browser.text(".finding h3"), "blocks from malloc, in leaker.so!leak"
    assert_equal %w[Bytes/min Blocks/min Library!function Site], browser.texts(".finding th")
  end

  def test_a_saved_verdict_with_its_members_sorted
    saved = JSON.parse(File.read("#{FIXTURES}/verdicts/v1.json"))
    File.write("#{scratch}/leaks.json", JSON.generate(saved.sort.to_h))
    assert_equal memattach("report", "#{FIXTURES}/verdicts/v1.json"),
                 memattach("report", "#{scratch}/leaks.json")
  end

  def test_a_verdict_that_cannot_be_shown
    saved = File.read("#{FIXTURES}/verdicts/v1.json")
    { saved[0, 900] => /truncated or damaged/, saved.sub('"text"', '"x"') => /neither "summary"/,
      saved.sub('"bytes":1034280', '"bytes":-1') => /in a finding, "bytes" is not a count/,
      saved.sub('"report_version": 1', '"report_version": 9') => /needs a later memattach/ }
      .each do |content, message|
      File.write("#{scratch}/leaks.json", content)
      _, errors, status = memattach("report", "#{scratch}/leaks.json", "-o", page)
      assert_equal [1, false], [status, File.exist?(page)]
      assert_match message, errors
    end
    assert_match(/is a leak verdict/, memattach("diff", *["#{scratch}/leaks.json"] * 2)[1])
  end
end
