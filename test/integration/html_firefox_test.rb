# frozen_string_literal: true

require_relative "support/firefox"
require_relative "support/profile_pages"

# One walk through a page in Firefox. Chromium has the detailed tests.
class HtmlFirefoxTest < Minitest::Test
  include ProfilePages

  def boxes = @firefox.texts(".boxes g > title").map { _1[/\w+/] }

  def start_firefox
    unless system("command -v firefox-esr >/dev/null;")
      skip "Firefox is large; `test/setup readers` installs it"
    end
    output_of("report", save(shop_profile), "-o", "page.html")
    @firefox = Firefox.new
    @firefox.connect
    @firefox.call("SetWindowRect", width: 683, height: 900)
    @firefox.call("Navigate", url: "file://#{path('page.html')}")
  end

  def teardown
    @firefox&.close
    super
  end

  def test_a_row_a_zoom_a_search_reload_and_back
    start_firefox
    assert_equal ["Time line", "Flame graph", "Tables"], @firefox.texts("h2")
    assert @firefox.evaluate("document.documentElement.scrollWidth <= innerWidth")
    @firefox.click(".tables .link")
    assert_match(/\AAllocated: 1,000, /, @firefox.texts(".chosen-row").first)
    @firefox.press(".boxes [tabindex]", :down, :right, :enter)
    @firefox.press(".flame input", "rack ")
    @firefox.call("Refresh")
    assert_equal [%w[String Cart Rack String], ["matches ~1,000, 74.6%"]],
                 [boxes, @firefox.texts(".found")]
    2.times { @firefox.call("Back") }
    assert_includes boxes, "Importer"
    @firefox.call("Back")
    assert_equal "all", boxes.first
  end
end
