# frozen_string_literal: true

require_relative "support/safety_test"
require_relative "support/watching"

# The files of incidents, their limits, and --exec.
class WatchFilesTest < SafetyTest
  include Watching

  def test_report_gives_what_the_watch_wrote
    watch = watch(target = start_jobs)
    target.call(:export, 120)
    watch.finish
    path = watch.paths.fetch(0)
    assert_match(/\Aincident-\d{8}T\d{6}Z-#{target.pid}\.json\z/, File.basename(path))
    assert_equal JSON.parse(File.read(path)), JSON.parse(memattach("report", path, "-fjson").first)
    assert_equal File.read(path.sub(/json\z/, "html"), encoding: "UTF-8").lines.size,
                 memattach("report", path, "-fhtml").first.lines.size
    assert_match(/jumped.*Cause: ExportJob at.*jobs\.rb:\d+, with ~12\d.*batches.*recent past/m,
                 memattach("report", path).first)

    File.write("#{scratch}/cut.json", File.read(path)[0, 500])
    assert_fails(/the incident is truncated or damaged/, "report", "#{scratch}/cut.json")
    assert_match(/it is an incident/, memattach("diff", path, path)[1])
  end

  def test_incidents_are_limited_in_rate_but_a_much_larger_one_is_saved
    watch = watch(target = start_jobs)
    3.times { |done| jump(target, watch, /(Saved as.*){#{done + 1}}/m) }
    jump(target, watch, /too often/)
    jump(target, watch, /(Saved as.*){4}/m, megabytes: 400)
    assert_equal [0, 0, 0, 1], watch.finish.map { _1["skipped_before"] }
  end

  def test_only_the_oldest_incidents_are_deleted
    old = %w[20200101T000000Z-1 20210101T000000Z-1].flat_map do |stem|
      %w[html json].map { "incident-#{stem}.#{_1}" }
    end
    [*old, "incident-notes.json"].each { File.write("#{scratch}/#{_1}", " " * 300_000) }
    watch = watch(target = start_jobs, "--keep", "1M", folder: scratch)
    jump(target, watch, /Saved as/)
    watch.signal("INT")
    assert_predicate watch.wait, :success?
    assert_equal [*old.last(2), "incident-notes.json"],
                 Dir.children(scratch).grep_v(/-#{target.pid}\./).sort
  end

  def test_a_failed_write_is_told_and_the_watch_goes_on
    watch = watch(target = start_jobs)
    Dir.rmdir(watch.folder)
    File.write(watch.folder, "in the way")
    jump(target, watch, /ExportJob.*not saved.*cannot write.*The watch continues/m)
    File.unlink(watch.folder)
    jump(target, watch, /Saved as/)
    assert_equal ["jump"], triggers(watch.finish)
  end

  def test_a_full_disk_does_not_end_the_watch
    needs_root
    fill = 'mount -t tmpfs -o size=4k none "$0" && head -c 4096 /dev/zero >"$0/full" && exec "$@"'
    before = fingerprint(target = start_jobs)
    watch = watch(target, folder: scratch, through: ["unshare", "-m", "sh", "-c", fill, scratch])
    jump(target, watch, /No space left on device. The watch continues/)
    assert_equal ["full"], Dir.children("/proc/#{watch.pid}/root#{scratch}")
    watch.finish
    assert_untouched before, target
  end

  def test_exec_gets_the_path_as_it_is_and_cannot_block_the_watch
    folder = "#{scratch}/a b;$(touch made) 100%t"
    command = 'tell() { echo "$@" >>told; while [ -e told ]; do sleep 0.05; done; }; tell'
    watch = watch(target = start_jobs, "--exec", command, folder:, chdir: scratch)
    2.times { |done| jump(target, watch, /(Saved as.*){#{done + 1}}/m) }
    wait_until("both have run") { File.exist?("#{scratch}/told") && told.size == 2 }
    assert_equal watch.paths.sort, told.sort
    refute_path_exists "#{scratch}/made"
  end

  def test_a_command_that_fails_is_told
    watch = watch(target = start_jobs, "--exec", "/bin/false")
    jump(target, watch, /--exec exited with status 1/)
    watch.finish
  end

  def test_bad_options
    { %w[--limit 120%] => /percentage up to 100%/, %w[--jump 0] => /above 0/,
      %w[--all -p 1] => /leave out -p/ }.each do |options, message|
      _, err, status = memattach("watch", "-o", scratch, *options)
      assert_equal 2, status
      assert_match message, err
    end
    assert_fails(/give -o a folder/, "watch", "-p", start_jobs.pid, "-o", "/dev/null/incidents")
  end

  private

  def told = File.readlines("#{scratch}/told", chomp: true)

  # Two jumps are one unless the watch sees the low RSS between them.
  def jump(target, watch, message, megabytes: 120)
    watch.await_tick
    target.call(:export, megabytes)
    watch.await(message)
  end
end
