# frozen_string_literal: true

require_relative "support/classic_target"
require_relative "support/live_test"

# Ruby 1.8.7, by way of a C program of its shape.
class ClassicTest < LiveTest
  # What "work" does, by file, line and class: allocated, live, and bytes in live buffers.
  WORK = {
    ["app.rb", 1, "Shop::Order"] => [50_000, 0, 0],
    ["app.rb", 2, "Handle"] => [3000, 0, 0],
    ["app.rb", 3, "(scope)"] => [2000, 0, 0],
    ["app.rb", 4, "Shop::Order::Point"] => [10, 0, 0],
    ["app.rb", 4, "(anonymous < Shop::Order)"] => [10, 0, 0],
    ["app.rb", 4, "Shop::Order"] => [10, 0, 0],
    ["app.rb", 4, "(hidden String)"] => [10, 0, 0],
    ["a.rb", 9, "(node)"] => [5, 0, 0],
    ["b.rb", 9, "(node)"] => [5, 0, 0],
    ["lib/cache.rb", 70_000, "Array"] => [200, 200, 200 * 16 * 8],
    ["lib/cache.rb", 70_000, "String"] => [200, 200, 200 * 10]
  }.freeze
  OBJECTS = WORK.values.sum(&:first)

  ClassicTarget::BUILDS.each_key do |build|
    define_method("test_counts_are_exact_with_#{build.tr(' ', '_')}") do
      target = start(build)
      before = fingerprint(target)
      report = profile(target) do
        assert_operator target.call(:swell), :>, 0, "no heap with finalizers was given back"
        %i[extension fork work].each { assert_equal 0, target.call(_1) }
      end
      others = { ["app.rb", 5, "Handle"] => [100_000, 0, 0],
                 ["app.rb", 6, "Shop::Order"] => [700, 0, 0] }
      assert_equal WORK.merge(others), sites(report)
      assert_equal [400 * 40, 0], report["totals"].values_at("live_bytes", "dropped")
      assert_empty warnings(report) - ["unchecked"]
      assert_equal [0, "restored"], report.values_at("stack_rate", "ending")
      assert_untouched before, target
    end
  end

  def test_the_counter_is_used_if_there_is_one
    target = start("Enterprise Edition")
    assert_consistent(profile(target) { target.call(:work) })

    target = start("one executable")
    report = profile(target) { target.call(:work) }
    assert_nil report["totals"].fetch("vm_allocated")
    assert_equal ["unchecked"], warnings(report)
  end

  def test_survivors_are_aged_by_gcs
    target = start
    report = profile(target) { 2.times { target.call(:work) } }
    assert_equal [400, 0, 0, 400], report["totals"]["live_by_age"]
    assert_operator report["timeline"].last["major_gcs"], :>=, 4
  end

  def test_sampling_estimates_the_counts
    target = start
    report = profile(target, "--sample", "10") { target.call(:work) }
    assert_in_epsilon OBJECTS, report["totals"]["allocated"], 0.05
    assert_in_delta 400, report["totals"]["live"], 150
  end

  def test_the_last_object_before_an_exit_is_counted
    target = start
    profiler = attach(target)
    target.call(:work)
    assert_predicate target.quit, :success?
    assert_equal OBJECTS, profiler.report["totals"]["allocated"]
  end

  def test_run_profiles_from_the_start
    File.write("#{scratch}/requests", "work\n")
    program = "#{ClassicTarget.built('a library with a PLT')}/ruby"
    report = own(Profiler.new("--", program, command: "run", in: "#{scratch}/requests")).report
    WORK.each do |(file, line, name), (allocated, *)|
      assert_equal allocated, count(report, file:, line:, class: name)
    end
  end

  def test_a_busy_target_is_left_as_it_was
    target = start("Enterprise Edition")
    before = fingerprint(target)
    damaged = target.churning do
      10.times do
        report = profile(target)
        assert_empty warnings(report) - ["dropped"]
        assert_equal "restored", report["ending"]
        assert_untouched before, target
      end
    end
    assert_equal 0, damaged
  end

  def test_a_busy_target_survives_kills
    target = start("a library with a PLT")
    before = fingerprint(target)
    damaged = target.churning do
      [0.002, 0.008, 0.016, 0.032].each do |delay|
        own(Profiler.new("-p", target.pid)).tap { sleep delay }.close
        attach(target).tap { _1.signal("INT") }.tap { sleep delay / 4 }.close
        attach(target).close
        refute_equal before, fingerprint(target)
        assert_equal 0, memattach("detach", "-p", target.pid).last
        assert_untouched before, target
      end
    end
    assert_equal 0, damaged
    assert_equal WORK, sites(profile(target) { target.call(:work) })
  end

  def test_check_and_list_show_it
    target = start
    before = fingerprint(target)
    finding = JSON.parse(memattach("check", "-p", target.pid, "--format", "json").first)
    assert_equal [true, "1.8.7"], [finding["ready"], finding.dig("ruby", "version")]
    assert_operator finding["sites"].count { _1["for"].start_with?("allocation") }, :>=, 2
    assert_match(/^ *#{target.pid} .* 1\.8\.7 /, memattach("list").first)
    assert_untouched before, target
  end

  def test_a_stripped_build_is_refused
    target = start_copy { system("strip", _1, exception: true) }
    before = fingerprint(target)
    _, errors, status = memattach("-p", target.pid)
    assert_equal 1, status
    assert_match(/libruby\.so is stripped.*The process is unchanged/, errors)
    assert_untouched before, target
  end

  def test_symbols_never_come_from_a_file_that_replaced_the_mapped_one
    target = start_copy
    File.unlink("#{scratch}/libruby.so")
    other = "#{ClassicTarget.built('a library with only a GOT')}/libruby.so"
    ["libruby.so", "libruby.so (deleted)"].each { FileUtils.cp(other, "#{scratch}/#{_1}") }
    if File.readable?(Dir.glob("/proc/#{target.pid}/map_files/*").first)
      assert_equal WORK, sites(profile(target) { target.call(:work) })
    end
    through = Process.uid.zero? ? %w[setpriv --bounding-set -sys_admin,-checkpoint_restore] : []
    _, errors, status = memattach("check", "-p", target.pid, through:)
    assert_equal 1, status
    assert_match(/deleted or replaced/, errors)
  end

  private

  def start(build = "one executable") = own(ClassicTarget.new(ClassicTarget.built(build)))

  def start_copy
    FileUtils.cp_r("#{ClassicTarget.built('a library with a PLT')}/.", scratch)
    yield "#{scratch}/libruby.so" if block_given?
    own(ClassicTarget.new(scratch))
  end

  def sites(report)
    report["sites"].to_h do |site|
      [site.values_at("file", "line", "class"),
       site.values_at("allocated", "live", "live_buffer_bytes")]
    end
  end
end
