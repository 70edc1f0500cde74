# frozen_string_literal: true

require "pty"
require_relative "support/saved_profiles"

class CommandLineTest < Minitest::Test
  include SavedProfiles

  def test_version
    assert_match(/\Amemattach \d+\.\d+\.\d+\n\z/, output_of("--version"))
  end

  def test_every_command_has_help_with_examples_within_80_columns
    overview = output_of("--help")
    names = overview[/^Commands.*?\n\n/m].scan(/^  (\w+)/).flatten
    assert_includes names, "report"
    names.each do |name|
      help = output_of(name, "--help")
      assert_equal help, output_of("help", name)
      assert_match(/\AUsage: memattach #{name}.*^Options:.*^Examples:/m, help)
      assert_empty((overview + help).lines(chomp: true).select { _1.size > 80 })
    end
  end

  def test_the_command_may_stand_after_options
    assert_equal output_of("report", save, "--top", "1"), output_of("-n1", "report", save)
  end

  def test_wrong_usage_names_the_fault
    { %w[--bogus] => /no option --bogus/, %w[-Z] => /no option -Z/, %w[-p] => /needs a value/,
      %w[--help=1] => /takes no value/, %w[frob] => /'frob' is not a command/,
      %w[4121] => /use -p 4121/, %w[report] => /too few/, %w[diff a b c d] => /not expect/,
      %w[report a -d 1] => /not take --duration/, %w[report a --by line] => /class\|site/,
      %w[report a --focus (] => /regular expression/, %w[diff a b -f pprof] => /cannot write/,
      %w[report a --focus a --focus b] => /twice/, ["report", "a", "-o", ""] => /empty/,
      ["\e[2J"] => /\\x1B/ }.each do |arguments, message|
      assert_refused 2, message, *arguments
    end
  end

  def test_values_are_strict
    { "--pid" => ["0", "-1", "1x", "", "1,", "99999999999"], "--top" => %w[-1 1.5 +1 0x10],
      "--duration" => %w[0 -1 nan inf 1e3 0x1 5x s 1.2.3], "--sample" => %w[0] }.each do |flag, all|
      all.each { assert_refused 2, /#{flag} takes/, "help", flag, _1 }
    end
    %w[15 0.5 .5 90s 10m 2h 250ms].each { assert_match(/Usage/, output_of("-d", _1, "--help")) }
  end

  def test_a_file_is_private_and_its_name_gives_the_format
    { "a.json" => /\A\{\s+"format_version"/, "a.speedscope.json" => /\A\{\s+"\$schema"/,
      "a.pb.gz" => /\A\x1f\x8b/n, "a.pprof" => /\A\x1f\x8b/n, "a.folded" => /;String 750$/,
      "a.collapsed" => /;String 750$/, "a.txt" => /\APID 41/ }.each do |name, start|
      assert_empty output_of("report", save, "-o", name)
      assert_match start, File.binread(path(name))
      assert_equal 0o600, File.stat(path(name)).mode & 0o777
    end
    output_of("report", save, "-o", "a.json", "-f", "text")
    assert_match(/\APID 41/, File.read(path("a.json")))
  end

  def test_an_output_is_checked_before_the_input_is_read
    assert_refused 1, /cannot write .*directory/, "report", "absent.json", "-o", "."
    assert_refused 1, %r{no/a.json: No such file}, "report", "absent.json", "-o", "no/a.json"
    assert_refused 2, /%p/, "report", "absent.json", "-o", "100%.json"
    assert_refused 1, /absent.json/, "report", "absent.json", "-o", "a.json"
    assert_empty Dir.children(@folder)
  end

  def test_a_failed_write_keeps_the_old_file
    save("old", "a.json")
    assert_refused 1, /cannot write/, "report", save, "-o", "a.json", rlimit_fsize: 100
    assert_equal "old", File.read(path("a.json"))
    assert_equal %w[a.json saved.json], Dir.children(@folder).sort
  end

  def test_a_full_disk_and_a_closed_pipe_are_errors
    assert_refused 1, /No space left/, "report", save, "-o", "/dev/full"
    IO.pipe do |reader, writer|
      reader.close
      system(BINARY, "report", path(save), out: writer, err: path("errors"))
      assert_equal 1, Process.last_status.exitstatus
      assert_match(/cannot write standard output/, File.read(path("errors")))
    end
  end

  def test_streams_and_links_are_not_replaced
    report = output_of("report", save)
    save("first\n", "log")
    system(BINARY, "report", path(save), "-o", "/dev/stdout", out: [path("log"), "a"])
    assert_equal "first\n#{report}", File.read(path("log"))

    File.symlink("log", path("link"))
    output_of("report", save, "-o", "link")
    assert_equal [true, report], [File.symlink?(path("link")), File.read(path("log"))]

    File.mkfifo(path("fifo"))
    reader = Thread.new { File.read(path("fifo")) }
    output_of("report", save, "-o", "fifo")
    assert_equal [true, report], [File.pipe?(path("fifo")), reader.value]
  end

  def test_patterns_give_each_process_and_time_a_file
    2.times { output_of("report", save, save(profile(pid: 42), "b"), "-o", "%%%p-%t.json") }
    assert_equal %w[%41-20231114T221320Z.json %41-20231114T221320Z_2.json
                    %42-20231114T221320Z.json %42-20231114T221320Z_2.json],
                 Dir.glob("%*", base: @folder)
  end

  def test_a_terminal_gets_colour_but_never_binary
    assert_includes on_terminal({}), "\e[1m"
    refute_includes on_terminal({ "NO_COLOR" => "1" }), "\e"
    assert_match(/binary format/, on_terminal({}, "-f", "pprof"))
  end

  private

  def on_terminal(environment, *arguments)
    environment = { "TERM" => "xterm", "NO_COLOR" => nil }.merge(environment)
    reader, writer, pid = PTY.spawn(environment, BINARY, "report", path(save), *arguments)
    text = +""
    loop { text << reader.readpartial(4096) }
  rescue Errno::EIO, EOFError
    [reader, writer].each(&:close)
    Process.wait(pid)
    text
  end
end
