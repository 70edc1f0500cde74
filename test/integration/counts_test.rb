# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/marks"

# The counts are the true ones, whatever the VM is doing.
class CountsTest < LiveTest
  include Marks

  REQUEST_OBJECTS = 500 # At most, made by fixtures/target.rb around the calls.

  def known(ruby, **options) = start_target("counts/known.rb", ruby:, **options)

  def assert_exact(target, call = :work, *options, residue: RESIDUE, &block)
    profile_call(target, call, *options, &block).tap do |report|
      assert_marks report, target, residue: residue
      assert_consistent report
      assert_empty warnings(report)
    end
  end

  on_each_ruby "counts add up to GC.stat and live objects to a heap walk" do |ruby|
    target = known(ruby)
    made = nil
    report = assert_exact(target) { made = target.allocated }
    assert_equal "fast path", report["hook_style"]
    assert_includes made..(made + REQUEST_OBJECTS), report.dig("totals", "allocated")
    %w[Ticket Depot::Crate Depot::Label].each do |name|
      assert_equal target.call(:census, name), count(report, "live", class: name), name
    end
  end

  on_each_build "objects from before the attach are not counted when they die" do |ruby|
    target = known(ruby).tap { _1.call(:work) }
    assert_exact(target) { target.evaluate("KEPT.slice!(0, KEPT.size / 2); nil") }
  end

  on_each_build "forced slow path" do |ruby|
    assert_equal "forced slow path", assert_exact(known(ruby), :work, "--slow-path")["hook_style"]
  end

  def test_a_profile_does_not_guess_at_its_overhead
    assert_nil profile(start_target("idle.rb")).fetch("estimated_overhead")
  end

  on_each_build("threads") { assert_exact known(_1), :work_in_threads }
  on_each_build("fibers") { assert_exact known(_1), :work_in_fibers, residue: 100 }
  on_each_build("GC.stress") { assert_exact known(_1), :work_under_stress }

  on_each_build "M:N threads", since: "3.3", needs: "M:N threads" do |ruby|
    target = known(ruby, env: { "RUBY_MN_THREADS" => "1" })
    assert_includes target.evaluate("RUBY_DESCRIPTION"), "+MN"
    assert_exact target, :work_in_threads
  end

  { "YJIT" => "--yjit", "ZJIT" => "--zjit" }.each do |jit, flag|
    on_each_build jit do |ruby|
      needs_jit ruby, jit
      assert_exact known(ruby, flags: [flag])
      assert_exact known(ruby, flags: [flag]).tap { _1.call(:work) }
    end
  end

  on_each_build "finalizers" do |ruby|
    target = known(ruby)
    report = assert_exact(target, :work_with_finalizers)
    site = { class: "Depot::Crate", line: line_of(target, "define_finalizer") }
    assert_in_delta 3010, count(report, "freed", **site), RESIDUE
  end

  on_each_build "jemalloc" do |ruby|
    target = known(ruby, env: JEMALLOC)
    assert_includes File.read("/proc/#{target.pid}/maps"), "libjemalloc"
    assert_exact target
  end

  on_each_build "a target that traces allocations itself" do |ruby|
    target = known(ruby, flags: ["-robjspace"])
    target.evaluate("ObjectSpace.trace_object_allocations_start")
    assert_exact target
    assert_equal line_of(target, "object = Object.new"),
                 target.evaluate("ObjectSpace.allocation_sourceline(KEPT.first)")
  end

  on_each_build "a C extension" do |ruby|
    folder = File.dirname(Compiled.library("counts/extension.c", ruby:))
    assert_exact start_target("counts/extension.rb", ruby:, flags: ["-I", folder])
  end

  on_each_build "library code agrees with Ruby's own tracer" do |ruby|
    target = start_target("counts/library.rb", ruby:).tap { _1.call(:work) }
    report = profile_call(target, :work)
    assert_consistent report
    ours = report["sites"].to_h { [_1.values_at("file", "line", "class"), _1["allocated"]] }
    traced = target.call(:traced_work).select { |file, _, name| name && !file.start_with?("<") }
    missing = traced.to_h { |*site, made| [site, [made - ours.fetch(site, 0), 0].max] }
    # Ruby gives a few objects their class only after it has made them.
    assert_operator missing.values.sum, :<=, traced.sum(&:last) * 0.005, missing.max_by(8, &:last)
  end

  def test_rubocop_runs_as_it_would_and_is_counted_exactly
    needs_glibc SYSTEM_RUBY, "Debian's RuboCop"
    target = start_target("idle.rb", chdir: File.dirname(FIXTURES))
    lint = <<~RUBY
      require "rubocop"
      RuboCop::CLI.new.run(%w[--cache false --out /dev/null fixtures/leaky.rb fixtures/target.rb])
    RUBY
    report = profile_call(target, [:evaluate, lint]) { assert_equal 0, _1 }
    assert_consistent report
    %w[RuboCop::AST::SendNode RuboCop::Config Parser::Source::Range].each do |name|
      assert_operator count(report, class: name), :>, 0
    end
    assert_equal target.evaluate("ObjectSpace.each_object(RuboCop::Config).count"),
                 count(report, "live", class: "RuboCop::Config")
  end
end
