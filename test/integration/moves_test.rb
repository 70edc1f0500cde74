# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/marks"

# Compaction and Ractors, where the VM's own counter is no exact guide, and sampling under both.
class MovesTest < LiveTest
  include Marks

  RATE = 16

  def self.with_compaction(name, &) = on_each_build(name, since: "2.7", needs: "compaction", &)
  def self.with_ractors(name, &) = on_each_build(name, since: "3.0", needs: "Ractors", &)

  def assert_sound(report)
    assert_consistent report, slack: Float::INFINITY
    assert_empty warnings(report)
  end

  def assert_exact(target, call, *options, &)
    report = profile_call(target, call, *options, &)
    assert_marks report, target
    assert_sound report
    report
  end

  # Five standard deviations of a sample that picks each object independently.
  def assert_estimate(truth, estimate, site)
    assert_in_delta truth, estimate, 5 * Math.sqrt([truth, RATE].max * RATE), site
  end

  def assert_estimated(target, call)
    report = profile_call(target, call, "--sample", RATE)
    assert_equal [RATE, true], [report["sample_rate"], report.dig("estimated", "counts")]
    assert_sound report
    marks_of(target.file).each do |mark|
      assert_estimate mark.made, count(report, **mark.site), "made at #{mark.site}"
      assert_estimate mark.kept, count(report, "live", **mark.site), "kept at #{mark.site}"
      assert_equal 0, count(report, "freed", **mark.site), mark.site if mark.kept == mark.made
    end
  end

  with_compaction "a move is neither an allocation nor a free" do |ruby|
    target = start_target("counts/known.rb", ruby:)
    report = assert_exact(target, :work_and_compact) { |moved| assert_operator moved, :>, 1000 }
    assert_equal target.call(:census, "Ticket"), count(report, "live", class: "Ticket")
  end

  with_compaction "objects that have moved are freed from their own site" do |ruby|
    target = start_target("counts/known.rb", ruby:)
    report = profile_call(target, :work_and_compact) { target.evaluate("KEPT.clear") }
    assert_sound report
    marks_of(target.file).each do |mark|
      assert_in_delta mark.made, count(report, "freed", **mark.site), RESIDUE, mark.site
    end
  end

  on_each_build "auto_compact", since: "3.0", needs: "auto_compact" do |ruby|
    target = start_target("counts/known.rb", ruby:)
    target.evaluate("GC.auto_compact = true")
    assert_exact target, :work_with_major_gcs
    assert_operator target.evaluate("GC.stat(:total_moved_objects)"), :>, 1000
  end

  with_ractors "Ractors in parallel" do |ruby|
    assert_exact start_target("counts/ractors.rb", ruby:), :work
  end

  with_ractors "more Ractors than can keep a lane to themselves" do |ruby|
    assert_exact start_target("counts/ractors.rb", ruby:), [:work, 20]
  end

  with_ractors "Ractors that ran before the attach, on the slow path" do |ruby|
    target = start_target("counts/ractors.rb", ruby:).tap { _1.call(:work) }
    assert_exact target, :work, "--slow-path"
  end

  on_each_build "sampling" do |ruby|
    assert_estimated start_target("counts/known.rb", ruby:), :work
  end

  with_compaction "sampling with compaction" do |ruby|
    assert_estimated start_target("counts/known.rb", ruby:), :work_and_compact
  end

  with_compaction "moves of older objects do not make a profile seem incomplete" do |ruby|
    [1, RATE].each do |rate|
      target = start_target("counts/known.rb", ruby:)
      target.evaluate("100_000.times { |i| Object.new.tap { |o| KEPT << o if i.even? } }")
      assert_sound profile_call(target, [:evaluate, "GC.compact; nil"], "--sample", rate)
    end
  end

  with_ractors "sampling with Ractors" do |ruby|
    assert_estimated start_target("counts/ractors.rb", ruby:), :work
  end
end
