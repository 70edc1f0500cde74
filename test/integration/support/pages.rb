# frozen_string_literal: true

require_relative "browser"

# For tests that look at HTML reports. They share one browser. Where MEMATTACH_SCREENSHOTS names a
# folder, each leaves a picture of its last page there.
module Pages
  MARKUP = %(</script><!--<img src=x onerror="alert(1)"><script>alert(2)</script>&amp;)

  def self.browser = @browser ||= Browser.new.tap { |started| Minitest.after_run { started.close } }
  def browser = Pages.browser

  def open_page(file, **options)
    unless system("command -v chromium >/dev/null;")
      skip "Chromium is large; `test/setup readers` installs it"
    end
    browser.visit(file, **options)
    @opened = true
    assert_empty browser.incidents
  end

  def before_teardown
    super
    return unless @opened

    folder = ENV.fetch("MEMATTACH_SCREENSHOTS", nil)
    File.binwrite("#{folder}/#{name}.png", browser.screenshot) if folder
    assert_empty browser.incidents
  end

  # What the flame graph says of each box that it has drawn.
  def boxes = browser.texts(".boxes g > title")

  def assert_only_text
    assert_equal 2, browser.texts("script").size
    assert_empty browser.texts("img")
    refute_match(/[\e\u202E]/, browser.text("header, main, #text"))
  end

  # Each paragraph that opens the text report also opens the page.
  def assert_says_the_same(text)
    opening = text.split("\n\n").first.gsub("\n  ", " ").delete("`").lines(chomp: true)
    assert_empty opening - browser.texts(".verdict > *, .subject")
  end
end
