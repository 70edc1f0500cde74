# frozen_string_literal: true

require_relative "support/profile_pages"

# What the reader chooses is in the URL.
class HtmlUrlTest < Minitest::Test
  include ProfilePages

  def seen
    { pressed: pressed("main"), boxes:, table:, found: browser.text(".found"),
      sorted: browser.texts("th[aria-sort]"), **browser.evaluate(<<~JS) }
        ({ typed: [...document.querySelectorAll("input")].map((input) => input.value),
           theme: document.documentElement.style.colorScheme,
           text: document.querySelector("#text").open })
      JS
  end

  # Returns what is seen before and after each step.
  def explore
    [[".flame button", "Live bytes"], [".tables .link", "rack"], [".flame button", "All frames"],
     [".boxes g", "Cart#total"], [".tables .choice button", "Classes"], ["th button", "Live"],
     ["th button", "Live"], ["nav button", "Light"], ["#text summary"]]
      .each_with_object([seen]) do |step, views|
      browser.click(*step)
      views << seen
    end
  end

  def follow(fragment) = open_page("#{path('page.html')}#{fragment}")

  def test_back_and_forward_retrace_each_step
    show(shop_profile)
    views = explore
    assert_equal views.size, views.uniq.size
    views[..-2].reverse_each do |view|
      browser.go(-1)
      assert_equal view, seen
    end
    browser.go(views.size - 1)
    assert_equal views.last, seen
  end

  def test_reload_and_a_link_show_the_same
    show(shop_profile)
    explore
    search("rack & #1 100%")
    browser.type(".tables input", "r")
    view = seen
    browser.reload
    assert_equal view, seen
    follow(browser.fragment)
    assert_equal view, seen
    assert in_view?(".tables input")
  end

  def test_back_returns_to_the_row_that_was_clicked
    show(shop_profile)
    browser.click(".tables .link", "lib/events.rb:8")
    browser.evaluate("scrollTo(0, 0)")
    browser.go(-1)
    assert in_view?(".tables tbody tr")
  end

  def test_a_word_is_one_step_of_back
    show
    %w[c ca cart].each { search(_1) }
    browser.go(-1)
    assert_equal ["", ""], [browser.fragment, browser.text(".found")]
  end

  def test_a_link_outlasts_writing_the_page_again
    show
    browser.click(".tables .link", "rack")
    browser.click(".boxes g", "Cart#total")
    fragment = browser.fragment
    show(shop_profile.tap { _1[:stacks].reverse! })
    follow(fragment)
    assert_equal %w[String Cart Rack String], boxes.map { _1[/\w+/] }
  end

  def test_a_url_of_nonsense_shows_the_first_view
    show
    first = seen
    keys = %w[at theme flame.measure flame.frames flame.zoom flame.only tables.tab tables.sort
              tables.reverse tables.rows __proto__]
    ["-1", "__proto__", "%E0%A4%A", MARKUP.unpack1("H*").gsub(/../) { "%#{_1}" }].each do |value|
      follow("##{keys.map { "#{_1}=#{value}" }.join('&')}")
      assert_equal first, seen, value
    end
    follow("#flame.row=<img/src=x>&flame.search=<img/src=x>&tables.filter=<img/src=x>")
    assert_equal "The link names a row that this page does not have.", browser.text(".chosen-row p")
    assert_only_text
  end

  def test_a_link_cannot_hang_the_page_with_a_regular_expression
    show
    follow("#flame.search=/^(.*.*)*!/")
    assert_match(/may be slow; press Enter/, browser.text(".found"))
    follow("#flame.search=/^(Cart)%2B/")
    browser.click(".flame input")
    browser.press("Enter")
    assert_match(/\Amatches ~250/, browser.text(".found"))
  end
end
