# frozen_string_literal: true

require_relative "support/saved_profiles"
require "shellwords"

# The man page and the examples say what the program does.
class ManualTest < Minitest::Test
  include SavedProfiles

  def test_the_man_page_is_well_formed
    assert_equal ["", true], check("mandoc", "-T", "lint", "-W", "warning")
    assert_equal ["", true], check("sh", "-c", "man --warnings=w -l - >/dev/null")
  end

  def test_the_man_page_has_every_command_option_and_example
    page = check("mandoc", "-T", "ascii", "-O", "width=300").first.gsub(/.\x08/, "")
    helps.each do |help|
      assert_includes page, help[/\AUsage: (.*)/, 1]
      options = help.scan(/^  (?:-\w,|   ) (--[\w-]+)/).flatten
      options.each { assert_match(/^ +(-\w, )?#{_1}\b/, page) }
      examples_in(help).each { assert_includes page, _1 }
    end
    assert_match(/^LIVE VIEW.*Sort by.*^EXIT STATUS/m, page)
  end

  def test_every_example_uses_only_options_that_its_command_takes
    overview = output_of("--help")
    helps.flat_map { examples_in(_1) }.each do |example|
      words = example[/memattach (.*?)(?: -- | [|>] |\)|\z)/, 1].shellsplit
      help = words.first.start_with?("-") ? overview : output_of("help", words.first)
      words.grep(/\A--?\w/).each { assert_match(/^  (-\w, |    )?#{_1}\b/, help, example) }
      assert_match(/\AUsage/, output_of("--help", *words), "the values are valid")
    end
  end

  def test_help_offers_only_the_formats_that_a_command_writes
    assert_match(/--format text\|json\s/, output_of("list", "--help"))
    assert_match(/--format text\|json\|pprof/, output_of("report", "--help"))
  end

  private

  def check(*command)
    out, status = Open3.capture2e({ "LC_ALL" => "C.UTF-8", "MANWIDTH" => "80" }, *command,
                                  stdin_data: output_of("help", "--man"))
    [out, status.success?]
  end

  def helps
    output_of("--help")[/^Commands.*?\n\n/m].scan(/^  (\w+)/).map { output_of("help", *_1) }
  end

  def examples_in(help) = help[/^Examples:.*/m].scan(/^  (\S.*)/).flatten
end
