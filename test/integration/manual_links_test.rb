# frozen_string_literal: true

require "minitest/autorun"

# The manual's links.
class ManualLinksTest < Minitest::Test
  ROOT = File.expand_path("../..", __dir__)

  def text_of(path) = File.read(path, encoding: "UTF-8")

  def anchors(page)
    text_of(page).scan(/^#+ (.*)/).flatten.map { _1.downcase.gsub(/[^\w -]/, "").tr(" ", "-") }
  end

  def test_every_link_leads_somewhere
    Dir["#{ROOT}/{README,docs/**/*}.md"].each do |page|
      text_of(page).scan(/\]\((?!http)([^)#]*)#?([^)]*)\)/) do |file, anchor|
        linked = file.empty? ? page : File.expand_path(file, File.dirname(page))
        assert_path_exists linked, page
        assert_includes anchors(linked), anchor, page unless anchor.empty?
      end
    end
  end
end
