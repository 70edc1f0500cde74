# frozen_string_literal: true

require "minitest/autorun"
require "tsort"

# What the manual says about the tree itself.
class TreeTest < Minitest::Test
  ROOT = File.expand_path("../..", __dir__)
  FOLDERS = Dir["#{ROOT}/src/*/CMakeLists.txt"].map { File.basename(File.dirname(_1)) }

  def text_of(path) = File.read(path, encoding: "UTF-8")

  def uses(folder)
    sources = Dir["#{ROOT}/{src,include/memattach}/#{folder}/**/*.[chS]"]
    sources.flat_map { text_of(_1).scan(%r{^#include "memattach/(\w+)/}) }.flatten.uniq - [folder]
  end

  def rows_by_folder
    rows = text_of("#{ROOT}/docs/how-it-works.md")[/^## The source tree.*/m].scan(/^\| `[^|]*/)
    rows.each_with_index.flat_map { |row, number| row.scan(/\w+/).product([number]) }.to_h
  end

  def anchors(page)
    text_of(page).scan(/^#+ (.*)/).flatten.map { _1.downcase.gsub(/[^\w -]/, "").tr(" ", "-") }
  end

  def test_folders_use_only_those_above_them
    rows = rows_by_folder
    assert_equal FOLDERS.sort, rows.keys.sort
    FOLDERS.each { |folder| assert_empty uses(folder).select { rows[_1] > rows[folder] }, folder }
  end

  def test_no_folders_use_each_other
    each_use = ->(folder, &block) { uses(folder).each(&block) }
    groups = TSort.strongly_connected_components(FOLDERS.method(:each), each_use)
    assert_empty groups.reject(&:one?)
  end

  def test_every_link_leads_somewhere
    Dir["#{ROOT}/{README,docs/*}.md"].each do |page|
      text_of(page).scan(/\]\((?!http)([^)#]*)#?([^)]*)\)/) do |file, anchor|
        linked = file.empty? ? page : File.expand_path(file, File.dirname(page))
        assert_path_exists linked, page
        assert_includes anchors(linked), anchor, page unless anchor.empty?
      end
    end
  end
end
