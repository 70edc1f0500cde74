# frozen_string_literal: true

require "zlib"
require_relative "support/snapshots"

# Reading saved files: those that lack lines, with other tools, and with too little memory.
class SavedFilesTest < SnapshotTest
  MALLOC_CALLS = 60 # enough to open a file, and to be well into its text

  on_each_build "a snapshot opens only whole" do |ruby|
    lines = snapshot_text(ruby).lines
    assert_equal 0, memattach("report", write(lines.join)).last
    root = lines.index { _1.match?(/\A\{"type":"ROOT", "root":"(?!memattach)/) }
    object = lines.rindex { _1.start_with?('{"address"') } - 100
    [0, root, object].each do |missing|
      file = write((lines[0...missing] + lines[(missing + 1)..]).join)
      assert_fails(/lines are missing/, "report", file)
    end
  end

  def test_a_snapshot_from_before_roots_were_counted_opens
    older = snapshot_text.sub!(/, "roots":\d+/, "").gsub(', "flags":{}', "")
    _, errors, status = memattach("report", write(older))
    assert_equal 0, status, errors
  end

  # The sheap gem matches a size together with the comma after it.
  def test_a_comma_follows_every_size
    text = snapshot_text
    assert_equal Dump.new(text).ending["bytes"], text.scan(/"memsize":(\d+),/).sum { _1[0].to_i }
  end

  def test_a_lack_of_memory_is_not_blamed_on_the_file
    preload = Compiled.library("scarce_memory.c")
    saved = %w[profiles verdicts].map { File.read("#{FIXTURES}/#{_1}/v1.json") }
    [snapshot_text, *saved].each do |text|
      file = write(Zlib.gzip(text))
      refusals = (1..MALLOC_CALLS).filter_map do |call|
        env = { "LD_PRELOAD" => preload, "FAIL_MALLOC_AT" => call.to_s }
        _, errors, status = memattach("report", file, env:)
        assert_match(/malloc fails/, errors)
        errors unless status&.zero?
      end
      assert_empty refusals.grep_v(/out of memory|Cannot allocate memory/)
      refute_empty refusals.grep(/out of memory. Raise/)
    end
  end

  private

  def snapshot_text(ruby = SYSTEM_RUBY)
    text, errors, status = heap(start_target("idle.rb", ruby:))
    assert_equal 0, status, errors
    text
  end

  def write(text) = "#{scratch}/saved".tap { File.binwrite(_1, text) }
end
