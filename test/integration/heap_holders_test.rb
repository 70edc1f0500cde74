# frozen_string_literal: true

require_relative "support/snapshots"

# What report, why and diff say about holders.
class HeapHoldersTest < SnapshotTest
  SOURCE = File.readlines("#{FIXTURES}/owners.rb").freeze
  SECRET = "hunter2" * 12

  on_each_build "shared memory, blocks, slices, threads, limits and duplicates" do |ruby|
    target = start_target("owners.rb", ruby:)
    target.call(:start_threads, 20)
    report = json_of("report", save(target, "heap"))
    holders = report["holders"].reverse.to_h { [_1["holder"], _1] }
    check_sharing(holders)
    check_block(holders.fetch("HOOKS")["block"])
    check_slices(holders.fetch("TAILS")["slices"])
    check_threads(holders)
    check_limits(holders)
    check_duplicates(report)
    assert_includes report["code"].map { _1["gem"] }, "(application)"
    assert_equal(report["classes"].find { _1["plain_name"] == "(compiled code)" }["bytes"],
                 report["code"].sum { _1["bytes"] })
  end

  on_each_build "a holder keeps its identity" do |ruby|
    target = start_target("owners.rb", ruby:)
    files = [true, false, true].each_with_index.map do |held, index|
      target.call(:extend_trail, held)
      target.call(:borrow_parts, !held)
      save(target, index)
    end
    grown = json_of("diff", *files)["holders"].select { _1["grew_throughout"] }.first(2)
    assert_equal [["Thread -> fiber-local :trail", [301, 601, 901]],
                  ["Depot -> @shelves -> Array -> Array -> Array", [2101, 2201, 2301]]],
                 grown.map { _1.values_at("holder", "objects") }
    borrowed = json_of("diff", *files.first(2))["holders"].find { _1["holder"] == "$borrowed" }
    assert_equal [2101, 2201], borrowed["objects"]
  end

  def test_growth_with_two_owners_counts_once_and_names_both
    target = start_target("owners.rb")
    before = save(target, "before")
    target.evaluate('2000.times { |n| LIST << (INDEX[-1 - n] = ["o" * 500]) }')
    first, second = json_of("diff", before, save(target, "after"))["holders"]
    assert_equal ["INDEX", ["LIST"], 4000],
                 first.values_at("holder", "shared_with", "added_objects")
    assert_equal ["LIST", 0], second.values_at("holder", "added_objects")
  end

  def test_a_file_tells_neither_contents_nor_other_numbers
    target = start_target("owners.rb")
    files = %w[first second].map { save(target, _1) }
    refute_match(/hunter2|918273645|546372819|192837465/, File.read(files.first))
    digests = files.map { File.read(_1).scan(/"digest":"(\w+)"/).flatten }
    assert_operator digests.first.size, :>, 15_000
    assert_empty digests.reduce(:&)
  end

  def test_contents_of_duplicates_are_shown_only_when_asked_for
    file = save(start_target("owners.rb"), "heap", "--strings")
    %w[text json html].each do |format|
      refute_includes text_of("report", file, "-f", format), "hunter2"
      assert_includes text_of("report", file, "-f", format, "--strings"), SECRET[0, 80]
    end
  end

  def test_the_text_is_in_plain_words
    target = start_target("owners.rb")
    target.call(:start_threads, 20)
    file = save(target, "heap")
    text = text_of("report", file)
    block = /100 Procs of the block at \S*owners.rb:#{line_of('the block')}, which captures self/
    [/COPY: Array \(8,000\) also held by ROWS/, /20 Threads in `pop` at \S*owners.rb:\d+, started/,
     /20 slices of 13.7 KiB keep 1.1 MiB of larger Strings/, /limited by @max_size to 500 entries/,
     /\d\d.0 MiB of it is VM stacks/,
     /\(compiled code\).*Compiled code, by gem.*Duplicate Strings.*3,00[01] 84 B STATUSES/,
     block].each { assert_match _1, text.gsub(/\s+/, " ") }
    refute_match(/imemo/, text)
    assert_match block, text_of("why", "Page", file).gsub(/\s+/, " ")
    refute_equal 0, json_of("why", "(compiled code)", file)["objects"]
  end

  private

  def save(target, name, *arguments)
    "#{scratch}/#{name}.json".tap do |path|
      _, errors, status = heap(target, "-o", path, *arguments)
      assert_equal 0, status, errors
      refute_match(/warning/, errors)
    end
  end

  def text_of(*arguments)
    out, errors, status = memattach(*arguments)
    assert_equal 0, status, errors
    out
  end

  def json_of(*arguments) = JSON.parse(text_of(*arguments, "-f", "json", "--top", 0))
  def line_of(mark) = SOURCE.index { _1.end_with?("# #{mark}\n") } + 1

  def check_sharing(holders)
    assert_empty holders.fetch("UNEVEN -> Array -> String")["shared_with"]
    { "COPY" => ["ROWS", 1_400_000], "INDEX" => ["LIST", 900_000],
      "BY_KIND" => ["EVERY_KIND -> Array -> Array -> Array", 500_000],
      "TEXT" => ["TEXT_COPY", 700_000] }.each do |name, (other, least)|
      assert_equal [other], holders.fetch(name)["shared_with"]
      assert_operator holders[name]["shared_bytes"], :>=, least
      assert_operator holders[name]["retained_bytes"], :<, least / 4
      assert_equal 0, holders.dig(other, "shared_bytes") || 0
    end
  end

  def check_block(block)
    assert_match(/owners\.rb\z/, block["file"])
    assert_equal [line_of("the block"), 100, "Page", "draft"],
                 block.values_at("line", "count", "self", "locals")
  end

  def check_slices(slices)
    assert_equal [20, 14_000], slices.values_at("count", "own_bytes")
    assert_in_epsilon 1_200_000, slices["kept_bytes"], 0.01
  end

  def check_threads(holders)
    assert_empty holders.keys.grep(/-> Ractor/)
    threads = holders.fetch("Thread")["threads"]
    assert_equal [20, line_of("the start")], [threads["count"], threads.dig("start", "line")]
    assert_equal "pop", threads["stack"].first["method"]
    assert_includes threads["stack"].map { _1.values_at("method", "line") },
                    ["await_job", line_of("the wait")]
    fibers = holders.fetch("FIBERS")["threads"]
    assert_equal [30, true], fibers.values_at("count", "fibers")
    assert_equal ["yield", line_of("the Fibers")], fibers["stack"].first.values_at("method", "line")
  end

  def check_limits(holders)
    assert_equal({ "variable" => "@max_size", "value" => 500, "unit" => "entries" },
                 holders.fetch("CACHE -> @data")["limit"])
    assert_nil holders.fetch("OUTGROWN -> @data")["limit"]
    assert_nil holders.fetch("SWOLLEN -> @data -> Hash -> Array")["limit"]
  end

  def check_duplicates(report)
    group = report["duplicate_strings"].first
    assert_equal [84, "STATUSES -> Array -> String"],
                 [group["bytesize"], group["holders"].first["holder"]]
    # Where String#b shares its bytes, the buffer is one more copy.
    assert_includes 3000..3001, group["copies"]
    assert_operator group["wasted_bytes"], :>, 2999 * 84
    refute group.key?("value")
  end
end
