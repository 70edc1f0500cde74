# frozen_string_literal: true

require "json"
require "socket"
require "timeout"
require "tmpdir"
require_relative "child"

# Headless Firefox with no network, driven through Marionette on a free port of 127.0.0.1.
class Firefox < Child
  SETTINGS = { "marionette.port" => 0, "network.dns.disabled" => true,
               "network.captive-portal-service.enabled" => false,
               "network.connectivity-service.enabled" => false }.freeze
  KEYS = { enter: "\uE007", down: "\uE015", right: "\uE014" }.freeze

  def initialize
    @folder = Dir.mktmpdir("firefox")
    File.write("#{@folder}/user.js",
               SETTINGS.map { |name, value| "user_pref(#{name.to_json}, #{value});\n" }.join)
    super("firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", @folder,
          env: { "HOME" => @folder })
  end

  def connect
    file = "#{@folder}/MarionetteActivePort"
    wait_until("Firefox listens") { File.size?(file) }
    @socket = TCPSocket.new("127.0.0.1", File.read(file).to_i)
    @serial = 0
    receive
    call("NewSession")
  end

  def close
    @socket&.close
    super
    FileUtils.rm_rf(@folder)
  end

  def call(command, **params)
    message = [0, @serial += 1, "WebDriver:#{command}", params].to_json
    @socket.write("#{message.bytesize}:#{message}")
    _, _, error, result = receive
    raise Failure, "#{command}: #{error['message']}" if error

    result&.fetch("value", result)
  end

  def evaluate(expression) = call("ExecuteScript", script: "return #{expression}", args: [])

  def texts(selector)
    evaluate("[...document.querySelectorAll(#{selector.to_json})].map((e) => e.textContent)")
  end

  def click(selector) = call("ElementClick", id: find(selector))

  def press(selector, *keys)
    call("ElementSendKeys", id: find(selector), text: keys.map { KEYS.fetch(_1, _1) }.join)
  end

  private

  def find(selector) = call("FindElement", using: "css selector", value: selector).values.first

  def receive
    Timeout.timeout(LIMIT, Failure, "Firefox does not answer") do
      JSON.parse(@socket.read(@socket.gets(":").to_i))
    end
  end
end
