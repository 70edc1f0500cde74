# frozen_string_literal: true

require "minitest/autorun"

# A reader searches docs/troubleshooting.md for a message, so it must quote them as they are.
class TroubleshootingTest < Minitest::Test
  ROOT = File.expand_path("../..", __dir__)

  def read(path) = File.read(path, encoding: "UTF-8")

  # Each message is on one line of this, however the source wraps it.
  def source
    @source ||= Dir["#{ROOT}/{cmd,src}/**/*.{c,js}"].map { read(_1).gsub(/"\s+"/, "") }.join
  end

  def rows
    tables = read("#{ROOT}/docs/troubleshooting.md").scan(/^\| Message .*\n.*\n((?:\|.*\n)+)/)
    tables.join.lines.map { _1.split("|").drop(1) }
  end

  def quoted(cell) = cell.scan(/`([^`]+)`/).flatten

  def pattern_of(message)
    Regexp.new(message.split("…").map { Regexp.escape(_1) }.join(".*"))
  end

  def test_each_quoted_message_is_in_the_source
    messages = rows.flat_map { quoted(_1.first) }
    assert_operator messages.size, :>, 50
    assert_empty(messages.reject { source.match?(pattern_of(_1)) })
  end

  def test_each_warning_code_is_in_the_source
    codes = rows.select { _1.size > 3 }.flat_map { quoted(_1[1]) }
    assert_includes codes, "dropped"
    assert_empty(codes.reject { source.include?(%("#{_1}")) })
  end
end
