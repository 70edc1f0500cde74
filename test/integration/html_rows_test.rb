# frozen_string_literal: true

require_relative "support/profile_pages"

# From a row of a table to the flame graph.
class HtmlRowsTest < Minitest::Test
  include ProfilePages

  def root_amount = boxes.first[/: ([^:]*), [^,]*\z/, 1]

  def test_each_row_of_each_table_has_its_own_number
    show(shop_profile)
    tabs = browser.texts(".tables .choice button").map { _1[/\D+/] } - ["Lifetimes"]
    assert_empty %w[Sites Classes Files Gems] - tabs
    tabs.each do |tab|
      browser.click(".tables .choice button", tab)
      table.each_with_index do |row, i|
        browser.click(".tables tbody tr:nth-child(#{i + 1}) td:last-child")
        assert_equal row.first, root_amount, [tab, row]
        assert in_view?(".boxes rect[fill='var(--match)']"), row
      end
    end
  end

  def test_a_row_has_neither_the_other_classes_of_its_line_nor_what_the_line_calls
    show(shop_profile)
    browser.click(".tables .link", "lib/cart.rb:9")
    assert_equal ["String at lib/cart.rb:9: 300, 22.4%", "Cart#total (lib/cart.rb:9): ~300, 22.4%",
                  "String: ~300, 22.4%"], boxes
    assert_equal "Allocated: 300, 22.4% String at lib/cart.rb:9", browser.text(".chosen-row p")
    assert_includes browser.text("tr[aria-current]"), "lib/cart.rb:9"
    browser.click(".flame button", "Show all")
    assert_equal "all: ~1,340, 100%", boxes.first
  end

  def test_a_row_ends_a_zoom_and_a_search_and_brings_its_measure
    show(shop_profile)
    browser.click(".boxes g", "Cart#total")
    search("Array")
    browser.click(".flame button", "Only matches")
    browser.click("th button", "Live")
    browser.click(".tables .link", "rack-3.0.8")
    assert_equal [["Live", "Application only"], "10", ""],
                 [pressed(".flame"), root_amount, browser.text(".found")]
    browser.click("th button", "Allocated")
    browser.click(".tables .link", "rack-3.0.8")
    assert_includes boxes.join, "Importer#run"
  end

  def test_a_figure_brings_its_own_measure
    show(shop_profile)
    table[1].first(6).each_with_index do |figure, i|
      browser.click(".tables tbody tr:nth-child(2) td:nth-child(#{i + 1})")
      assert_equal [figure, browser.texts(".flame .choice button")[i]],
                   [root_amount, pressed(".flame").first]
    end
  end

  def test_a_peak_that_no_stack_has_still_counts
    show(profile.tap { _1[:sites][0][:peak_bytes] = 440 })
    browser.click(".tables td", "440 B")
    assert_equal "440 B", root_amount
  end

  def test_a_focus_narrows_the_row_and_the_graph_alike
    show(shop_profile, "--focus", "Cart")
    browser.click(".tables .link", "rack-3.0.8")
    assert_equal ["~250"] * 2, [table[1].first, root_amount]
  end
end
