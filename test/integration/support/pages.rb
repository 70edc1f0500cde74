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

  def table = browser.rows(".tables")
  def pressed(part) = browser.texts("#{part} [aria-pressed=true]")
  def focused = browser.evaluate("document.activeElement.textContent")

  def search(query)
    browser.type(".flame input", query)
    browser.text(".found").split(", ").first
  end

  # Whether the first match is within the window.
  def in_view?(selector)
    browser.evaluate(<<~JS)
      (({ top, bottom }) => top >= 0 && bottom <= innerHeight)(
        document.querySelector(#{selector.to_json}).getBoundingClientRect())
    JS
  end

  # No text reaches past its cell or its card, whether that would hide it or make it scroll. Nor is
  # the last part of a name, such as "events.rb:18", broken over two lines.
  def assert_names_whole
    assert_empty browser.evaluate(<<~JS)
      [...document.querySelectorAll("td, th, h1, h3, dd, .stack .frame, .object")].flatMap((part) => {
        const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
        const [own, card] = [part, part.closest(".card")].map((each) => each.getBoundingClientRect());
        const cut = [];
        for (const range = new Range(); walker.nextNode(); ) {
          if (!walker.currentNode.data.trim()) continue;
          range.selectNode(walker.currentNode);
          const { left, right } = range.getBoundingClientRect();
          const isSplit = /^[\\w.]{1,30}:\\d+$/.test(range) && range.getClientRects().length > 1;
          if (isSplit || left < own.left - 1 || right > Math.min(own.right, card.right, innerWidth) + 1)
            cut.push(`${range} at ${innerWidth} px`);
        }
        return cut;
      })
    JS
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
  end

  def at_each_width
    [1400, 900, 683, 360].each do |width|
      browser.resize(width)
      yield width
    end
  end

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
