# frozen_string_literal: true

require_relative "support/native_case"

# A native thread outlives its Ruby thread, and then has a pointer to what the GC may have freed.
class NativeThreadsTest < NativeCase
  THREADS = 20
  BLOCKS_EACH = 2
  WORKER_LINE = File.readlines("#{FIXTURES}/native/threads.rb").index { _1.include?(".leak(") } + 1
  # glibc then fills each block that is freed, so that reading one leads to a crash.
  POISON = { "GLIBC_TUNABLES" => "glibc.malloc.perturb=65:glibc.malloc.tcache_count=0" }.freeze

  on_each_build "malloc in a destructor, after threads end before and after the attach" do |ruby|
    target = start_threads(ruby)
    target.call(:end_threads, THREADS)
    report = profile(target, "--native") do
      target.call(:end_threads, THREADS)
      target.call(:collect_and_cue)
    end
    rows = report["native"].select { _1["library"] == "lingerer.so" }
    assert_equal 2 * THREADS * BLOCKS_EACH, rows.sum { _1["allocated"] }
    assert_equal ["(none)"], rows.map { _1["file"] }.uniq
    assert_sound report
  end

  on_each_build "threads that start before and after the attach have lines" do |ruby|
    target = start_threads(ruby)
    target.call(:start_worker)
    report = profile(target, "--native") do
      %i[finish_worker start_worker finish_worker].each { target.call(_1) }
    end
    assert_equal 2, live(report, library: "leaker.so", line: WORKER_LINE).first
    assert_sound report
  end

  private

  def start_threads(ruby)
    folder = %w[leaker.c lingerer.c].map { extension(ruby, _1) }.last
    start_target("native/threads.rb", ruby:, flags: ["-I", folder], env: POISON)
  end
end
