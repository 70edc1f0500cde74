# frozen_string_literal: true

require "open3"
require "shellwords"
require_relative "waiting"

# A terminal with a shell in it, on a tmux server of its own.
class Tmux
  include Waiting

  PROMPT = /^ready>\s*\z/

  def initialize(folder, width: 80, height: 24, shell: "bash --norc")
    @folder = folder
    run("new-session", "-d", "-x", width.to_s, "-y", height.to_s, "-c", folder,
        "env -u NO_COLOR -u LC_ALL -u LC_CTYPE LANG=C.UTF-8 HISTFILE= PS1='ready> ' #{shell}")
    await(PROMPT)
  end

  def run(*arguments)
    out, status = Open3.capture2e("tmux", "-u", "-f", File::NULL, "-S", "#{@folder}/tmux",
                                  *arguments)
    raise Failure, "tmux: #{out}" unless status.success?

    out.force_encoding("UTF-8")
  end

  def close = run("kill-server")
  def press(*keys) = run("send-keys", *keys)
  def write(text) = press("-l", text)
  def type(line) = write("#{line}\r")
  def resize(width, height) = run("resize-window", "-x", width.to_s, "-y", height.to_s)
  def ask(variable) = run("display-message", "-p", "\#{#{variable}}").chomp
  def screen(*flags) = run("capture-pane", "-p", *flags)

  # With what has scrolled off, and with wrapped lines joined.
  def history = screen("-J", "-S", "-")

  # The screen, once it matches.
  def await(pattern)
    wait_until("the screen shows #{pattern.inspect}") { screen.then { _1 if _1.match?(pattern) } }
  rescue Failure => e
    raise Failure, "#{e.message}:\n#{screen}"
  end

  # As a command that the shell starts finds them.
  def modes
    FileUtils.rm_f(file = "#{@folder}/stty")
    type("stty -g > #{file}")
    wait_until("stty has run") { File.size?(file) }
    File.read(file)
  end

  # The process that the shell has started.
  def job
    shell = ask("pane_pid")
    File.read("/proc/#{shell}/task/#{shell}/children").to_i.nonzero? or raise Failure, "no job"
  end
end
