# frozen_string_literal: true

require_relative "support/explaining"
require_relative "support/pages"

# What `explain` says, of one process and of a cluster.
class ExplainTest < ExplainingTest
  include Pages

  def filled = start_parts.tap { _1.call(:keep_strings, 40, MB) }

  def cluster
    master = filled
    [master, master.call(:fork_worker, 0), master.call(:fork_worker, 30 * MB)]
  end

  def test_the_first_screen_has_rss_its_parts_and_the_largest_holder
    target = filled
    before = fingerprint(target)
    screen = flowed(explain(target).lines.first(24).join)
    assert_match(/\AThe RSS of process #{target.pid} is \S+ MiB .* is live Ruby objects/, screen)
    assert_match(/Parts of RSS .*Part \S+ MiB \d+% In use from malloc \(live objects .*KEPT/,
                 screen)
    assert_untouched before, target
    assert_empty children(target)
  end

  def test_a_small_process_gets_no_advice
    assert_equal 1, explain(start_parts).split("\n\n").first.lines.size
  end

  remedy = SYSTEM_RUBY.musl? ? "jemalloc" : "malloc_trim"
  { "fragment(60_000)" => /is free but held by malloc.*#{remedy}/,
    "keep_objects(900_000); KEPT.last.select! { rand(100).zero? }" => /pages holds no live object/,
    "Thread.new { GC.disable; 60.times { 'z' * 1_000_000 } }.join" => /no live Ruby object/,
    "start_threads(100, 400)" => /is in \d+ stacks of threads and Fibers/,
    "map_memory(30_000_000)" => /mapped it by itself/ }.each do |code, advice|
    define_method("test_the_advice_after_#{code.gsub(/\W+/, '_')}") do
      target = start_parts
      target.evaluate("#{code}; nil")
      assert_match advice, flowed(explain(target).lines[1, 3].join)
    end
  end

  def test_the_largest_mapped_file_is_named_as_text
    target = start_parts
    target.evaluate(%(map_file("#{scratch}/geo\\e\\xff.db", 60_000_000)))
    assert_match(/is mapped files .* largest is geo\S+\.db, with 57\.2 MiB/,
                 flowed(explain(target)))
    %w[text json html].each do |format|
      output = explain(target, "-f", format)
      assert_predicate output, :valid_encoding?
      refute_includes output, "\e"
    end
  end

  def test_the_advice_under_jemalloc_is_about_jemalloc
    target = start_parts(env: JEMALLOC)
    target.call(:fragment, 60_000)
    assert_match(/is free but held by malloc.* Try MALLOC_CONF/, flowed(explain(target)))
  end

  def test_a_saved_snapshot_opens_in_the_same_way
    target = filled
    explain(target) # This makes the pages of Ruby's own tables resident.
    live = explained(target)
    assert_equal 0, memattach("heap", "-p", target.pid, "-o", saved = "#{scratch}/heap.json").last
    report = JSON.parse(memattach("report", saved, "-f", "json").first)
    assert_equal [%w[explain snapshot], []],
                 [[live["report"], report["report"]], report.keys - live.keys]
    PARTS.each do
      assert_in_delta live["memory"]["#{_1}_bytes"], report["memory"]["#{_1}_bytes"], MB
    end
    assert_match(/\AThe RSS of the process is .*live objects take.*KEPT/m,
                 memattach("report", saved).first)
  end

  def test_a_damaged_figure_in_a_snapshot_is_refused
    saved = "#{scratch}/heap.json"
    text = memattach("heap", "-p", start_parts.pid).first
    File.write(saved, text.sub(/"jit_bytes":\d+/, '"jit_bytes":-1'))
    assert_fails(/line 1: in "memory", "jit_bytes" is not a count/, "report", saved)
  end

  def test_a_cluster_counts_shared_pages_once_and_keeps_them_shared
    master, idle, grown = cluster
    pids = [master.pid, idle, grown]
    pss = kernel("Pss", *pids)
    report = explained(master, "-s")
    assert_in_epsilon pss, report.dig("memory", "pss_bytes"), 0.1
    assert_in_epsilon kernel("Rss", *pids), report.dig("memory", "rss_bytes"), 0.05
    assert_in_epsilon pss, kernel("Pss", *pids), 0.1

    largest = report["processes"].first
    assert_equal [grown, grown, master.pid],
                 [report["snapshot_pid"], largest["pid"], largest["parent"]]
    assert_in_delta 32 * MB, largest.dig("memory", "private_bytes"), 3 * MB
    assert_operator largest["shared_bytes"], :>, 40 * MB
    assert_match(/\A3 processes use .* \(PSS\).*Private +Shared.*process #{grown}, which.*KEPT/m,
                 explain(master, "-s"))
  end

  def test_reading_a_worker_copies_none_of_its_pages
    master = start_parts.tap { _1.call(:keep_strings, 30_000, 1000) }
    worker = master.call(:fork_worker, 0)
    before = kernel("Private_Dirty", worker)
    assert_operator parts_of(worker)["malloc_used_bytes"], :>, 30 * MB
    assert_in_delta before, kernel("Private_Dirty", worker), MB / 2
  end

  def test_workers_that_are_left_out_are_mentioned
    master, = cluster
    assert_equal ["workers"], warnings(explained(master))
    assert_includes explain(master), "leaves out 2 Ruby child processes"
  end

  def test_the_named_process_need_not_be_ruby_if_its_descendants_count
    target = start_parts(through: ["sh", "-c", '"$@"; :', "sh"])
    shell = File.read("/proc/#{target.pid}/status")[/^PPid:\s+(\d+)/, 1].to_i
    assert_equal([target.pid], explained(shell, "-s")["processes"].map { _1["pid"] })
    assert_fails(/not a Ruby process/, "explain", "-p", shell)
    assert_fails(/nor any of its descendants runs Ruby/, "explain", "-s", "-p",
                 own(Child.new("sleep", "60")).pid)
  end

  def test_without_a_snapshot_it_gives_the_parts_and_the_reason
    needs_root
    target = start_target("confined.rb")
    target.call(:forbid, "kill", ["clone"])
    assert_match(/Ruby's heap pages.*no holders.*would kill it for clone/, flowed(explain(target)))
    report = explained(target)
    assert_equal [["no_snapshot"], nil, []],
                 [warnings(report), report["snapshot_pid"], report["holders"]]
  end

  def test_the_page_says_the_same
    master, = cluster
    explain(master, "-s", "-o", page = "#{scratch}/page.html")
    open_page(page)
    assert_match(/3 processes use.*Private.*In use from malloc.*KEPT/m, browser.text("main"))
  end

  def test_a_profile_has_one_rss_at_its_end_without_memattachs_own
    target = start_parts
    report = profile(target, "--native") do
      target.evaluate("2_000_000.times { Object.new }; sleep 0.3")
    end
    memory = report["memory"]
    assert_operator memory["memattach_bytes"], :>, MB / 4
    assert_equal memory["rss_bytes"] - memory["memattach_bytes"],
                 report["timeline"].last["rss_bytes"]
  end

  def test_a_full_ring_is_not_in_the_time_line
    target = start_parts
    target.evaluate("100_000.times { Object.new }")
    report = profile(target) do |profiler|
      stop(profiler)
      target.evaluate("1_000_000.times { Object.new }")
      assert_operator parts_of(target)["memattach_bytes"], :>, 10 * MB
      profiler.signal("CONT")
      sleep 0.6
    end
    least, most = report["timeline"].map { _1["rss_bytes"] }.minmax
    assert_operator most - least, :<, 3 * MB
  end

  def test_a_clusters_profile_shows_pss
    master, *workers = cluster
    report = profile(master, "-s", "--native")
    pss = report["timeline"].last["pss_bytes"]
    assert_in_epsilon kernel("Pss", master.pid, *workers), pss, 0.1
    File.write(saved = "#{scratch}/profile.json", JSON.generate(report))
    text = memattach("report", saved).first
    figure = format("%.1f MiB", pss.fdiv(1 << 20))
    assert_includes text, "PSS was #{figure} at the end"
    assert_match(/^ +Time +PSS .*#{figure}/m, text)
  end
end
