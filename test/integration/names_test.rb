# frozen_string_literal: true

require "zlib"
require_relative "support/live_test"
require_relative "support/marks"

# Every object gets the names that were true at its allocation, or the report says what was lost.
class NamesTest < LiveTest
  include Marks

  ROUNDS = 25
  SPARE_BLOCKS = 64 # The offset of that field in struct ring_header.
  RING_PARTS = { pool: [64, 128], lanes: [192, 4096], blocks: [0x8000, 0x200000] }.freeze
  FORMATS = %w[text json pprof collapsed speedscope].freeze
  HOSTILE = ["a\e[2J\a.rb", "two\nlines;\r.rb", "\"q\\\".rb", "</script>.rb", "%s%n.rb"].freeze

  def names(ruby = SYSTEM_RUBY) = start_target("counts/names.rb", ruby:)
  def by(field, report, pattern) = report["sites"].select { pattern.match?(_1[field]) }

  def tallies(sites, *fields)
    sites.group_by { _1.values_at(*fields) }.transform_values { |all| all.sum { _1["allocated"] } }
  end

  def assert_reloads_named(report)
    assert_equal Array.new(ROUNDS) { [["Model#{_1}"], 10 + _1] }.to_h,
                 tallies(by("class", report, /^Model/), "class")
  end

  def assert_passing_code_named(report)
    sites = by("class", report, /^Plain$/).select { _1["file"].match?(/^(eval|body|view)/) }
    files = Array.new(ROUNDS) do |i|
      %W[eval#{i}.rb body#{i}.rb view#{i}.erb].map do
        [[_1], 10 + i]
      end
    end
    assert_equal files.flatten(1).to_h, tallies(sites, "file")
    ROUNDS.times do
      assert_equal 10 + _1, count(report, file: "eval#{_1}.rb", line: _1 + 1, class: "Plain")
    end
  end

  def passing_counts(report)
    tallies(by("file", report, /^passing/).select { _1["class"] == "Plain" }, "file").values
  end

  def rendered(saved, format)
    out, errors, status = memattach("report", saved, "--top", "0", "--format", format)
    assert_equal 0, status, errors
    format == "pprof" ? Zlib.gunzip(out) : out
  end

  def save(report) = "#{scratch}/saved.json".tap { File.write(_1, JSON.generate(report)) }

  on_each_build "the real class, with no method called" do |ruby|
    target = names(ruby)
    report = profile_call(target, :odd_classes)
    assert_marks report, target
    assert_consistent report
  end

  on_each_build "a class that is named later" do |ruby|
    report = profile_call(names(ruby), :name_later)
    assert_equal 300, count(report, class: "(anonymous < Plain)")
    assert_equal 500, count(report, class: "Christened")
    # Before 2.7, Ruby works out the inner class's name only when the program asks for it.
    name, made = ruby.since?("2.7") ? ["Outer::Inner", 50] : ["(anonymous < Object)", 80]
    assert_equal made, count(report, class: name)
  end

  on_each_build "reloaded classes" do |ruby|
    assert_reloads_named profile_call(names(ruby), [:reload, ROUNDS, ruby.since?("2.7")])
  end

  on_each_build "code that is freed at once" do |ruby|
    assert_passing_code_named profile_call(names(ruby), [:passing_code, ROUNDS])
  end

  on_each_build "code that is freed among thousands of sites" do |ruby|
    report = profile_call(names(ruby), [:passing_code_in_a_crowd, 100])
    assert_equal [1] * 100, passing_counts(report)
  end

  on_each_build "code that is freed in Ractors", since: "3.0", needs: "Ractors" do |ruby|
    report = profile_call(names(ruby), [:passing_code_in_ractors, 4, 40])
    assert_equal [1] * 160, passing_counts(report)
  end

  on_each_build "a sample names passing code rightly too" do |ruby|
    report = profile_call(names(ruby), [:passing_code, ROUNDS, 2000], "--sample", 10)
    ROUNDS.times do |round|
      assert_in_delta 2000 + round, count(report, file: "eval#{round}.rb", class: "Plain"), 400
    end
  end

  { "young" => 0, "old" => 5 }.each do |generation, age|
    on_each_build "a sample names the frames of #{generation} code that is freed" do |ruby|
      report = profile_call(names(ruby), [:passing_callers, 100, age], "--sample", 10)
      callers = report["stacks"].flat_map { _1["frames"] }.map { report["frames"][_1]["file"] }
      assert_equal Array.new(100) { "caller#{_1}.rb" }.sort, callers.grep(/\Acaller/).uniq.sort
    end
  end

  on_each_build "hostile names stay text" do |ruby|
    paths = [*HOSTILE, "bad\xff\xc0.rb", "x" * 10_000].map { _1.unpack1("H*") }
    report = profile_call(names(ruby), [:hostile_names, paths], "--stack-rate", 1)
    [*HOSTILE, "bad\\xFF\\xC0.rb", "x" * 4096].each do |file|
      assert_equal 7, count(report, file:, line: 3, class: "Plain"), file
    end
    assert_equal [11, 13], ["Caf\u00e9\u202e", "Caf\\xE9"].map { count(report, class: _1) }
    %w[text collapsed].each { refute_match(/[\e\a\r\u202e]/, rendered(save(report), _1)) }
  end

  def test_the_contents_of_strings_are_in_no_format
    secret = "swordfish4711"
    saved = save(profile_call(names, [:handle_secrets, secret], "--stack-rate", 1))
    FORMATS.each do |format|
      output = rendered(saved, format).b
      assert_includes output, "names.rb"
      refute_includes output, secret
    end
  end

  on_each_build "a stopped reader loses events, says so, and names later ones rightly" do |ruby|
    target = names(ruby)
    report = profile(target) do |profiler|
      profiler.signal("STOP")
      target.call(:flood, 2_500_000)
      target.evaluate("Object.send(:remove_const, :Wrapped); make(3, Class.new); GC.start")
      profiler.signal("CONT")
      await_drained target
      target.call(:reload, ROUNDS)
      target.call(:passing_code, ROUNDS)
    end
    totals = report["totals"]
    assert_includes warnings(report), "dropped"
    assert_operator totals["allocated"], :<, 2_500_000
    assert_operator totals["allocated"] + totals["dropped"], :>=, totals["vm_allocated"]
    assert_reloads_named report
    assert_passing_code_named report
    next unless ruby == SYSTEM_RUBY

    FORMATS.each { assert_match(/dropped/, rendered(save(report), _1).b, _1) }
  end

  def await_drained(target)
    ring = File.readlines("/proc/#{target.pid}/maps").grep(/rw-s.*memattach/).fetch(0).to_i(16)
    wait_until("the ring has free blocks again") do
      File.open("/proc/#{target.pid}/mem") { _1.pread(8, ring + SPARE_BLOCKS) }.unpack1("q") > 200
    end
  end

  RING_PARTS.each do |part, span|
    define_method("test_rubbish_in_the_rings_#{part}_is_harmless_and_never_counted_in_silence") do
      target = names
      before = fingerprint(target)
      3.times do |seed|
        profiler = attach(target)
        profiler.signal("STOP")
        target.call(:flood, 50_000)
        target.call(:scribble, seed, *span)
        target.call(:flood, 50_000)
        profiler.signal("CONT")
        report = profiler.finish
        assert_equal 100_000, count(report, class: "Plain") if warnings(report).empty?
        assert_untouched before, target
      end
    end
  end
end
