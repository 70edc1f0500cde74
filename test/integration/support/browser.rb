# frozen_string_literal: true

require "io/nonblock"
require "io/wait"
require "json"
require "tmpdir"
require_relative "child"

# Headless Chromium with no network, driven through the DevTools protocol on a pair of pipes.
class Browser < Child
  COMMAND = ["chromium", "--headless", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", "--disable-quic",
             "--host-resolver-rules=MAP * ~NOTFOUND",
             *("--no-sandbox" if Process.euid.zero?)].freeze
  KEY_CODES = { "Tab" => 9, "Enter" => 13, "Escape" => 27, "ArrowLeft" => 37, "ArrowUp" => 38,
                "ArrowRight" => 39, "ArrowDown" => 40 }.freeze

  # What the open page has set off: exceptions, breaches of its policy, dialogs and requests.
  attr_reader :incidents

  def initialize(*flags)
    @folder = Dir.mktmpdir("browser")
    their_input, @commands = IO.pipe
    @replies, their_output = IO.pipe
    [their_input, their_output].each { _1.nonblock = false }
    super(*COMMAND, *flags, "--disable-gpu", "--hide-scrollbars", "--remote-debugging-pipe",
          "--user-data-dir=#{@folder}", 3 => their_input, 4 => their_output)
    [their_input, their_output].each(&:close)
    @serial = 0
    @incidents = []
    tab = call("Target.createTarget", url: "about:blank")
    @session = call("Target.attachToTarget", **tab, flatten: true).fetch("sessionId")
    %w[Page Runtime Log Network].each { call("#{_1}.enable") }
  end

  def close
    super
    FileUtils.rm_rf(@folder)
  end

  def visit(path, dark: false, width: 1280, scripts: true)
    # A change of only the fragment would not load the page anew.
    load("about:blank") { call("Page.navigate", url: _1) } if path.include?("#")
    emulate_width(width)
    call("Emulation.setEmulatedMedia",
         features: [{ name: "prefers-color-scheme", value: dark ? "dark" : "light" }])
    call("Emulation.setScriptExecutionDisabled", value: !scripts)
    @incidents = []
    load("file://#{path}") { call("Page.navigate", url: _1) }
    settle if scripts
  end

  def fragment = evaluate("location.hash")

  def reload
    load(@url) { call("Page.reload") }
    settle
  end

  # Steps through the history of the open page; -1 is Back.
  def go(steps)
    evaluate("new Promise((done) => { onpopstate = () => done(); history.go(#{steps}); })")
    settle
  end

  def resize(width)
    emulate_width(width)
    settle
  end

  def evaluate(expression)
    reply = call("Runtime.evaluate", expression:, returnByValue: true, awaitPromise: true)
    raise Failure, reply["exceptionDetails"].to_json if reply.key?("exceptionDetails")

    reply.dig("result", "value")
  end

  def texts(selector) = evaluate("#{all(selector)}.map((found) => found.textContent)")
  def text(selector) = texts(selector).join("\n")

  def rows(selector)
    evaluate("#{all("#{selector} tbody tr")}.map((tr) => [...tr.cells].map((c) => c.textContent))")
  end

  # With the mouse, in the middle of the first match whose text starts so.
  def click(selector, start = "")
    x, y = evaluate(<<~JS)
      ((found) => {
        found.scrollIntoView({ block: "center" });
        const { x, y, width, height } = found.getBoundingClientRect();
        return [x + width / 2, y + height / 2];
      })(#{all(selector)}.find((found) => found.textContent.startsWith(#{start.to_json})))
    JS
    call("Input.dispatchMouseEvent", type: "mouseMoved", x:, y:)
    %w[mousePressed mouseReleased].each do |type|
      call("Input.dispatchMouseEvent", type:, x:, y:, button: "left", clickCount: 1)
    end
    settle
  end

  def type(selector, text)
    evaluate("#{all(selector)}[0].select()")
    call("Input.insertText", text:)
    settle
  end

  def press(*keys)
    keys.each do |key|
      code = { key:, windowsVirtualKeyCode: KEY_CODES.fetch(key) }
      call("Input.dispatchKeyEvent", type: "keyDown", **code, text: key == "Enter" ? "\r" : "")
      call("Input.dispatchKeyEvent", type: "keyUp", **code)
      settle
    end
  end

  # The whole page, as a PNG.
  def screenshot
    size = call("Page.getLayoutMetrics").fetch("cssContentSize")
    call("Page.captureScreenshot", captureBeyondViewport: true, clip: { **size, scale: 1 })
      .fetch("data").unpack1("m")
  end

  private

  def all(selector) = "[...document.querySelectorAll(#{selector.to_json})]"

  def emulate_width(width)
    call("Emulation.setDeviceMetricsOverride", width:, height: 900, deviceScaleFactor: 1,
                                               mobile: false)
  end

  def load(url)
    @loaded = false
    yield @url = url
    receive until @loaded
  end

  # D3 moves and labels boxes a few frames after it adds them, and marks them until then.
  def settle
    evaluate(<<~JS)
      (async () => {
        do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        while (#{all('svg *')}.some((shape) => shape.__transition));
      })()
    JS
  end

  def call(method, **params)
    id = @serial += 1
    @commands.write({ id:, method:, params:, sessionId: @session }.compact.to_json, "\0")
    reply = receive until reply&.[]("id") == id
    reply.fetch("result") { raise Failure, "#{method}: #{reply['error']}" }
  end

  def receive
    line = @replies.gets("\0", chomp: true) if @replies.wait_readable(LIMIT)
    raise Failure, "the browser does not answer: #{errors}" unless line

    JSON.parse(line).tap { note(_1["method"], _1["params"]) }
  end

  def note(event, details)
    case event
    when "Page.frameNavigated" then @arrived = details.dig("frame", "url") == @url[/[^#]*/]
    when "Page.loadEventFired" then @loaded = @arrived
    when "Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"
      @incidents << details
    when "Network.requestWillBeSent" then @incidents << details if details["type"] != "Document"
    end
  end
end
