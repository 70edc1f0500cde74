# frozen_string_literal: true

require "zlib"
require_relative "support/live_test"

# report, why and diff on the files of Ruby's own ObjectSpace.dump_all.
class DumpsTest < LiveTest
  HOSTILE = "\e[2J\"</script>\n#{'W' * 200}".freeze

  def dump(target, name, garbage: 0)
    "#{scratch}/#{name}.json".tap { target.call(:dump, _1, garbage) }
  end

  def sample
    target = start_target("dumped.rb")
    target.call(:add_carts, 10)
    dump(target, "sample")
  end

  def write(name, text) = "#{scratch}/#{name}".tap { File.binwrite(_1, text) }

  def text_of(*arguments, **options)
    out, errors, status = memattach(*arguments, **options)
    assert_equal 0, status, errors
    out
  end

  def json_of(*arguments) = JSON.parse(text_of(*arguments, "-f", "json", "--top", 0))

  def assert_refused(pattern, *arguments, status: 1)
    out, errors, code = memattach(*arguments)
    assert_equal ["", status], [out, code], errors
    assert_match pattern, errors
  end

  def check_report(file)
    report = json_of("report", file)
    pages = report["holders"].find { _1["holder"] == "Store::Pages -> Array" }
    assert_includes 990..1001, pages["retained_objects"] # a stack may still refer to a few
    assert_in_epsilon 5_000_000, pages["retained_bytes"], 0.03
    assert_in_delta 700, report["classes"].find { _1["class"] == "Store::Cart" }["objects"], 5
    assert_equal(report["totals"]["bytes"], report["classes"].sum { _1["bytes"] })
    assert_operator report["garbage"]["objects"], :>=, 990
  end

  def check_why(file)
    why = json_of("why", "Store::Cart", file)
    assert_equal ["Store::Watchers -> Array (700) -> Proc -> Store::Cart", 700],
                 why["paths"].first.values_at("path", "objects")
    assert_in_delta 500, why["garbage_objects"], 5
    example = why["paths"].first["example"]
    assert_equal([1], json_of("why", example["address"], file)["paths"].map { _1["objects"] })
    by_site = json_of("why", "dumped.rb:#{example['line']}", file)
    assert_includes by_site["paths"].map { _1["path"] }, why["paths"].first["path"]
  end

  def check_diff(files)
    diff = json_of("diff", *files)
    holders = diff["holders"].to_h { [_1["holder"], _1] }
    watchers = holders["Store::Watchers -> Array"]
    assert watchers["grew_throughout"]
    assert_equal [100, 300, 700],
                 watchers["classes"].find { _1["class"] == "Store::Cart" }["objects"]
    assert_equal 6000, holders["Store::Log -> String"]["added_bytes"]
    assert_empty holders.keys.grep(/Pages/)
    assert_match(/Store::Watchers -> Array \(700\)/, text_of("diff", files.first, files.last))
  end

  on_each_ruby "holders, paths and growth" do |ruby|
    target = start_target("dumped.rb", ruby:)
    files = [100, 200, 400].map do |count|
      target.call(:add_carts, count)
      target.call(:replace_pages)
      dump(target, count, garbage: 500)
    end
    check_report(files.last)
    check_why(files.last)
    check_diff(files)
  end

  def test_files_as_users_save_them
    file = sample
    text = File.binread(file)
    expected = text_of("report", file)
    [Zlib.gzip(text), "\xEF\xBB\xBF".b + text.gsub("\n", "\r\n\r\n"), text.chomp].each do |variant|
      assert_equal expected, text_of("report", write("variant", variant))
      through = ["sh", "-c", 'cat "$0" | "$@"', "#{scratch}/variant"]
      assert_equal expected, text_of("report", "-", through:)
    end
    assert_refused(/UTF-16/, "why", "A", write("wide", "\uFEFF{}".encode("UTF-16LE")))
  end

  def test_damage_is_named_with_its_line
    lines = File.binread(sample).lines
    assert_refused(/cut: line 901: it ends early/, "report",
                   write("cut", lines.first(900).join + lines[900][0, 30]))
    assert_refused(/line 9000 is the last.*truncated/, "report",
                   write("cut", lines.first(9000).join))
    assert_refused(/line \d+: the gzipped data ends early/, "report",
                   write("cut", Zlib.gzip(lines.join)[0, 50_000]))
    assert_refused(/line 11: .*expected/, "report", write("bad", lines.insert(10, "oops\n").join))
  end

  def test_wrong_usage
    file = sample
    assert_refused(/text, JSON or HTML/, "report", file, "-f", "collapsed", status: 2)
    assert_refused(/diff/, "report", file, file, status: 2)
    assert_refused(/cannot be combined/, "diff", "#{FIXTURES}/profiles/v1.json", file, status: 2)
    assert_refused(/dump_all/, "why", "String", "#{FIXTURES}/profiles/v1.json")
    assert_refused(/one -p PID or one snapshot/, "why", "A", file, "-p", Process.pid, status: 2)
    assert_match(/0 reachable.*Store::Cart/m, text_of("why", "Cart", file))
  end

  def test_strings_are_shown_only_when_asked_for
    file = sample
    line = File.readlines("#{FIXTURES}/dumped.rb").index { _1.include?("hunter") } + 1
    site = "dumped.rb:#{line}"
    %w[text json].each do |format|
      refute_match(/hunter/, text_of("why", site, file, "-f", format))
      assert_match(/hunter2/, text_of("why", site, file, "-f", format, "--strings"))
    end
  end

  def test_hostile_names_stay_text
    plain = sample
    file = write("hostile", File.binread(plain).gsub('"Store::Cart"') { HOSTILE.to_json })
    [["report", file], ["why", HOSTILE, file], ["diff", plain, file]].each do |arguments|
      text = text_of(*arguments, "--top", 0)
      assert_includes text, "\\x1B[2J"
      assert_empty(text.lines.select { _1.include?("\e") || _1.chomp.size > 100 })
      assert_includes JSON.generate(json_of(*arguments)), HOSTILE.to_json[1..-2]
    end
  end
end
