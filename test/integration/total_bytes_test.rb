# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/marks"

# Bytes include what objects take from malloc and from the transient heap.
class TotalBytesTest < LiveTest
  include Marks

  def owned(ruby = SYSTEM_RUBY, **options) = start_target("counts/owned.rb", ruby:, **options)
  def at(target, name) = { file: target.file, line: line_of(target, "# #{name}\n") }

  def assert_classes_match(target, *options)
    truth = nil
    report = profile_call(target, :fill, *options) { |answer| truth = answer }
    assert_empty report["warnings"]
    truth.each do |name, bytes|
      assert_in_epsilon bytes, count(report, "live_total_bytes", file: target.file, class: name),
                        0.15, name
    end
    report
  end

  on_each_ruby "live bytes by class are those of memsize_of" do |ruby|
    target = owned(ruby)
    report = assert_classes_match(target)
    assert report["estimated"]["bytes"]
    # Until 3.3 these move to malloc after a GC, while some other line runs.
    assert_operator count(report, "live_total_bytes", **at(target, "small arrays")), :>, 15_000_000
    %w[allocated live peak].map { "#{_1}_total_bytes" }.each do |field|
      assert_equal report["totals"][field], report["sites"].sum { _1[field] }
      assert_in_epsilon report["totals"][field], report["stacks"].sum { _1[field] }, 0.02
    end
  end

  def test_they_are_the_same_under_jemalloc = assert_classes_match(owned(env: JEMALLOC))
  def test_they_are_the_same_with_native = assert_classes_match(owned, "--native")

  on_each_build "large blocks are exact" do |ruby|
    target = owned(ruby)
    truth = nil
    report = profile_call(target, :keep_large) { |answer| truth = answer }
    site = { **at(target, "large"), class: "String" }
    assert_in_delta truth, count(report, "live_total_bytes", **site), 80 # the literal's garbage
    assert_equal 0, count(report, "byte_samples", **site)
  end

  on_each_build "the sizes that a block has outgrown add no error to its last" do |ruby|
    target = owned(ruby)
    truth = nil
    report = profile_call(target, :keep_grown) { |answer| truth = answer }
    assert_in_epsilon truth, count(report, "live_total_bytes", class: "Text"), 0.01
  end

  on_each_build "an old object's growth is at the line that grows it" do |ruby|
    target = owned(ruby)
    truth = nil
    report = profile_call(target, :grow_old_objects) { |answer| truth = answer }
    { "appends" => "String", "inserts" => "Hash" }.zip(truth) do |(line, name), bytes|
      assert_in_epsilon bytes, count(report, "live_total_bytes", **at(target, line), class: name),
                        0.03, line
    end
  end

  on_each_build "small Hashes that die young count as allocated, and once" do |ruby|
    target = owned(ruby)
    truth = nil
    report = profile_call(target, :make_garbage) { |answer| truth = answer }
    site = at(target, "garbage")
    assert_in_epsilon truth, count(report, "allocated_total_bytes", **site), 0.1
    assert_operator count(report, "live_total_bytes", **site, class: "Hash"), :<, truth / 100
  end

  def test_a_loop_cannot_keep_step_with_the_samples
    target = owned
    report = profile_call(target, :alternate)
    { "a quarter" => 900, "three quarters" => 2700 }.each do |line, size|
      assert_in_epsilon 60_000 * size,
                        count(report, "allocated_total_bytes", **at(target, line)), 0.2, line
    end
  end

  on_each_build "the peak is that of total bytes, however late the reader is" do |ruby|
    target = owned(ruby)
    report = profile(target) do |profiler|
      profiler.signal("STOP")
      target.call(:spike)
      profiler.signal("CONT")
    end
    assert_in_epsilon 3e7, count(report, "peak_total_bytes", **at(target, "export")), 0.01
    # The GC keeps the mark stack that it needed for the chatter, which can be 1.4 MB.
    kept = count(report, "live_total_bytes", **at(target, "chatter"))
    assert_operator kept, :<, 1.6e6
    assert_in_epsilon 3e7 + kept, report["totals"]["peak_total_bytes"], 0.02
    heaviest = report["stacks"].max_by { _1["peak_total_bytes"] }
    assert_includes heaviest["frames"].map { report["frames"][_1]["label"] }, "export"
  end

  on_each_build "the VM's own tables are not called Hashes" do |ruby|
    target = owned(ruby)
    report = profile(target) { %i[fill tag_strings].each { target.call(_1) } }
    assert_operator count(report, "live_total_bytes", **at(target, "tags")), :>, 1e6
    assert_equal 0, count(report, "live_total_bytes", **at(target, "tags"), class: "Hash")
  end

  on_each_build "new threads have lines" do |ruby|
    target = owned(ruby)
    report = profile_call(target, :in_threads)
    site = { **at(target, "threads"), class: "String" }
    assert_in_epsilon 4e6, count(report, "live_total_bytes", **site), 0.05
  end

  def test_sampled_objects_keep_their_bytes
    target = owned
    truth = nil
    report = profile_call(target, :keep_large, "--sample", 100) { |answer| truth = answer }
    assert_in_epsilon truth, count(report, "live_total_bytes", **at(target, "large")), 0.02
  end

  def test_slots_only_has_buffers_and_says_so
    target = owned
    report = profile_call(target, :keep_large, "--slots-only")
    refute report["total_bytes_counted"]
    assert_equal report["totals"].values_at("live_bytes", "live_buffer_bytes").sum,
                 report["totals"]["live_total_bytes"]
  end

  def test_every_format_shows_the_totals
    target = owned
    report = profile_call(target, :spike)
    File.write(file = "#{scratch}/profile.json", JSON.generate(report))
    line = at(target, "export")[:line]
    text, = memattach("report", file)
    assert_match(/bytes allocated.*\n.*\n.* 28\.6 MiB .*owned.rb:#{line}$/, text)
    assert_match(/bytes at the peak.*\n.*\n.* 28\.6 MiB .*owned.rb:#{line}$/, text)
    total = report["totals"]["allocated_total_bytes"]
    collapsed, = memattach("report", file, "-f", "collapsed", "--sort", "allocated-bytes")
    assert_equal(total, collapsed.lines.sum { _1.split.last.to_i })
    speedscope = JSON.parse(memattach("report", file, "-f", "speedscope").first)
    assert_equal total, speedscope["profiles"].last["weights"].sum
    diff = JSON.parse(memattach("diff", file, file, "-f", "json").first)
    assert_equal total, diff.dig("totals", "after", "allocated_total_bytes")
  end

  def test_joined_intervals_keep_a_buffer_that_has_no_object_at_its_line
    target = owned
    profiler = own(Child.new(MEMATTACH, "-p", target.pid, "--interval", 0.2, "-o",
                             "#{scratch}/%t.json"))
    profiler.await(/attached/)
    truth = target.call(:grow_old_objects).last
    written = Dir["#{scratch}/*.json"].size
    wait_until("a later interval is written") { Dir["#{scratch}/*.json"].size > written + 1 }
    profiler.signal("INT")
    assert_predicate profiler.wait, :success?
    joined = JSON.parse(memattach("report", *Dir["#{scratch}/*.json"], "-f", "json").first)
    assert_in_epsilon truth, count(joined, "live_total_bytes", **at(target, "inserts")), 0.03
  end
end
