# frozen_string_literal: true

require_relative "safety_test"

# The base of tests on --native, whose target is fixtures/native/leaks.rb.
class NativeCase < SafetyTest
  SOURCE = File.readlines("#{FIXTURES}/native/leaks.rb").freeze

  # Compiles a file of fixtures/native, and gives the folder that has all of this Ruby's extensions.
  def extension(ruby, source) = File.dirname(Compiled.library("native/#{source}", "-O2", ruby:))

  def leaker(ruby = SYSTEM_RUBY, flags: [], **options)
    start_target("native/leaks.rb", ruby:, flags: ["-I", extension(ruby, "leaker.c"), *flags],
                                    **options)
  end

  def line_of(text) = SOURCE.index { _1.include?(text) } + 1

  # The live blocks and bytes of the rows that match, as in live(report, function: "leak").
  def live(report, **wanted)
    rows = report["native"].select { |row| wanted.all? { |key, value| row[key.to_s] == value } }
    [rows.sum { _1["live"] }, rows.sum { _1["live_bytes"] }]
  end

  def assert_marked(report, target, mark, library: "leaker.so")
    marked = SOURCE.each_with_index.select { |text, _| text.include?("# #{mark}: ") }
    refute_empty marked
    marked.each do |text, index|
      function, *amounts = text.split("# #{mark}: ").last.split
      assert_equal amounts.map(&:to_i),
                   live(report, file: target.file, line: index + 1, library:, function:), text
    end
    assert_sound report
  end

  def assert_sound(report)
    totals = report["native_totals"]
    assert_equal totals["allocated"], totals["freed"] + totals["live"]
    assert_equal 0, totals["dropped"]
    assert_empty warnings(report).grep(/native/)
  end
end
