# frozen_string_literal: true

require "fileutils"
require "json"
require "open3"
require "tmpdir"
require_relative "progress"
require_relative "skips"

# For tests of what memattach does with files: a scratch folder, and profiles with known counts.
module SavedProfiles
  BINARY = File.expand_path(ENV.fetch("MEMATTACH", "#{__dir__}/../../../build/memattach"))
  RACK = "/srv/app/vendor/bundle/ruby/3.1.0/gems/rack-3.0.8/lib/rack/utils.rb"
  HOSTILE = "a;b \"c\"\n\e[2J\u202E</script>%s\\ 日本語 9"

  def setup
    @folder = Dir.mktmpdir("memattach")
  end

  def teardown
    FileUtils.remove_entry(@folder)
  end

  def path(name) = File.join(@folder, name)

  # Standard output, standard error and the exit status.
  def invoke(*arguments, **options)
    out, err, status = Open3.capture3(BINARY, *arguments, chdir: @folder, **options)
    [out.force_encoding("UTF-8"), err.force_encoding("UTF-8"), status.exitstatus]
  end

  def output_of(*arguments, **options)
    out, err, status = invoke(*arguments, **options)
    assert_equal 0, status, err
    out
  end

  def assert_refused(status, message, *arguments, **options)
    out, err, actual = invoke(*arguments, **options)
    assert_equal [status, ""], [actual, out], "#{arguments}: #{err}"
    assert_match(/\Amemattach: .*\n\z/, err.gsub(PROGRESS_LINE, ""))
    assert_match message, err
  end

  def counts(allocated, live, survivors = 0)
    { allocated:, freed: allocated - live, live:, allocated_bytes: 40 * allocated,
      live_bytes: 40 * live, live_buffer_bytes: 10 * live, peak_live: live, peak_bytes: 40 * live,
      freed_by_age: [allocated - live, 0, 0, 0], live_by_age: [live - survivors, 0, 0, survivors] }
  end

  def frame(method, file, line) = { label: method[/\w*\z/], method:, file:, line: }

  # A busy site in a gem that is reached two ways, and a small leak that has no stack.
  def profile(leaked: 30, directory: "/srv/app", name: "Proc", dropped: 0, **others)
    { format_version: 1, pid: 41, ruby: { version: "3.1.2" }, command: "puma", directory:,
      started_at: 1_700_000_000, duration_seconds: 10, longest_pause_seconds: 0.002,
      ending: "restored", estimated_overhead: 0.025, stack_rate: 256, buffers_measured: true,
      totals: { **counts(1000 + leaked, 10 + leaked), dropped: },
      sites: [{ file: RACK, line: 5, class: "String", **counts(1000, 10) },
              { file: "#{directory}/lib/events.rb", line: 8, class: name,
                **counts(leaked, leaked, leaked) }],
      frames: [frame("Rack::Utils#escape", RACK, 5),
               frame("Importer#run", "#{directory}/lib/importer.rb", 3),
               frame("Cart#total", "#{directory}/lib/cart.rb", 9)],
      stacks: [{ site: 0, frames: [0, 1], **counts(750, 0) },
               { site: 0, frames: [0, 2], **counts(250, 10) }],
      timeline: [{ seconds: 0, rss_bytes: 50 << 20 }, { seconds: 10, rss_bytes: 60 << 20 }],
      **others }
  end

  def hostile_profile
    profile(name: HOSTILE, command: HOSTILE, warnings: [{ code: "odd", message: HOSTILE }])
      .tap { _1[:frames][1] = frame(HOSTILE, HOSTILE, 3) }
  end

  def save(content = profile, name = "saved.json")
    File.binwrite(path(name), content.is_a?(String) ? content : JSON.pretty_generate(content))
    name
  end
end
