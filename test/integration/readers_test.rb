# frozen_string_literal: true

require "cgi"
require_relative "support/browser"
require_relative "support/saved_profiles"

# Loads the exported formats in the programs that they are for. `test/setup readers` installs them.
class ReadersTest < Minitest::Test
  include SavedProfiles

  SPEEDSCOPE = File.expand_path("../readers/node_modules/speedscope/dist/release", __dir__)

  def setup
    super
    return if File.directory?(SPEEDSCOPE)

    skip "the readers are large; `test/setup readers` installs them"
  end

  def test_pprof_has_the_four_measures
    saved = profile
    saved[:sites][1].merge!(earlier_live: 5, earlier_bytes: 1000)
    { "alloc_objects" => [1030, 750], "alloc_space" => [41_200, 30_000],
      "inuse_objects" => [45, nil], "inuse_space" => [3000, nil] }.each do |measure, (total, run)|
      top = pprof(saved, "-top", "-unit=#{measure.end_with?('space') ? 'B' : 'count'}",
                  "-sample_index=#{measure}")
      assert_equal total, top[/of (\d+)\w* total/, 1].to_i, top
      assert_equal [run], [top[/(\d+)\w* +[\d.]+% +Importer#run$/, 1]&.to_i], top
    end
  end

  def test_pprof_has_lines_classes_and_warnings
    assert_match(%r{^ +30 .* /srv/app/lib/events.rb:8$}, pprof(profile, "-top", "-lines"))
    assert_match(/class: Total 1030.*1000.*String.*30.*Proc/m, pprof(profile, "-tags"))
    assert_match(/^Warning: 7 events were dropped/, pprof(profile(dropped: 7), "-top"))
    assert_match(/of 0 total/, pprof(profile(sites: [], stacks: []), "-top"))
  end

  def test_pprof_has_contexts
    saved = profile(contexts: [{ name: "MailJob", kind: "job", count: 2 }])
    saved[:sites][1][:contexts] = [{ name: "MailJob", **counts(30, 30, 30) }]
    assert_match(/context: Total 30.*MailJob/m, pprof(saved, "-tags"))
    assert_match(/ 30 +[\d.]+% +MailJob$/, pprof(saved, "-top", by: "context"))
    refute_match(/Rack::Utils/, pprof(saved, "-top", by: "app"))
  end

  def test_pprof_has_the_header_of_gos_heap_profile
    raw = pprof(profile, "-raw")
    assert_match(/^PeriodType: space bytes$/, raw)
    refute_match(/^Duration/, raw)
  end

  def test_pprof_gives_each_line_the_same_address_of_its_own
    whole, part = [profile, profile(stacks: profile[:stacks].last(1))].map do |saved|
      pprof(saved, "-raw").scan(/^ +\d+: (0x\h+) M=1 (.*)/)
    end
    assert_operator whole.size, :>, 2
    assert_equal whole.size, whole.map(&:first).uniq.size
    refute_empty whole & part
    assert_equal (whole | part).size, (whole | part).map(&:last).uniq.size
  end

  def test_pprof_prints_hostile_names_as_text
    traces = pprof(hostile_profile, "-traces")
    assert_includes traces, "</script>"
    refute_match(/[\e\u202E]/, traces)
  end

  def test_speedscope_reads_its_own_format
    saved = hostile_profile
    saved[:sites] << { file: "/srv/app/a.rb", line: 1, class: "String", **counts(5, 0) }
    totals = speedscope(saved, "out.speedscope.json")
    names = ["String", "Cart#total (lib/cart.rb:9)", "lib/events.rb:8", HOSTILE]
    assert_equal [1005, 250, 30, 30], totals.values_at(*names)
  end

  def test_speedscope_reads_collapsed_stacks
    totals = speedscope(profile(dropped: 7), "out.folded")
    assert_equal [1000, 750], totals.values_at("String", "Importer#run (lib/importer.rb:3)")
    assert_equal [1030], totals.select { |name, _| name.include?("dropped") }.values
  end

  private

  def pprof(saved, *options, by: "site")
    output_of("report", save(saved), "--by", by, "-o", "out.pb.gz")
    out, err, status = Open3.capture3("go", "tool", "pprof", *options, path("out.pb.gz"))
    assert status.success?, err
    out.force_encoding("UTF-8")
  end

  # The total of each frame, from the table in speedscope's sandwich view.
  def speedscope(saved, name)
    output_of("report", save(saved), "-o", name)
    content = [File.binread(path(name))].pack("m0")
    save("speedscope.loadFileFromBase64(#{name.to_json}, #{content.to_json})", "load.js")
    page = sandwich_view(path("load.js"))
    page.force_encoding("UTF-8").scan(%r{<td[^>]*>([\d,]+) \(.*?</span>([^<]*)</td></tr>}m)
        .to_h { |total, frame| [CGI.unescapeHTML(frame), total.delete(",").to_i] }
  end

  # The table is drawn some frames after the page has loaded.
  def sandwich_view(script)
    browser = Browser.new("--enable-unsafe-swiftshader")
    browser.visit("#{SPEEDSCOPE}/index.html#localProfilePath=#{script}&view=sandwich")
    Waiting.wait_until("speedscope shows a table") { browser.text("td").match?(/\d \(/) }
    browser.evaluate("document.body.outerHTML")
  ensure
    browser&.close
  end
end
