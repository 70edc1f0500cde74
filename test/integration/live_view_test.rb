# frozen_string_literal: true

require_relative "support/view_test"

# What the live view shows, and what its keys do.
class LiveViewTest < ViewTest
  HOARD = <<~RUBY
    class Gadget; end
    def hoard = $hoard = Array.new(700) { Gadget.new }
    def bulk = $bulk = "x" * 5_000_000
  RUBY

  def test_the_table_follows_the_counts_and_q_brings_the_report
    watch
    @target.call(:make, 1234)
    await_screen(/1,234 .*Widget/)
    @target.call(:make, 1000)
    screen = await_screen(/2,234 .*Widget +\S*idle.rb:5$/)
    assert_match(%r{\APID #{@target.pid} .*\nRSS \d.*Objects/s .*GCs \d+ minor.*▁}m, screen)
    press "q"
    assert_finishes
    assert_match(/2,234 .*Widget/, terminal.history)
  end

  def test_sorting_grouping_and_filtering
    watch_hoard
    await_screen(/Allocated▾.*\n>.* 9,000 .*Widget/)
    press "v"
    await_screen(/Survived▾.*\n>.* 700 +700 .*Gadget/)
    press "b"
    await_screen(/Live bytes▾.*\n>.* 4\.8 MiB .*String/)
    press "a", "g"
    await_screen(/Class\n>.* 9,000 .*Widget$/)
    press "g"
    await_screen(/File\n>.*idle.rb$/)
    press "g"
    await_screen(/Gem\n>/)
    terminal.type("ggg/gadg.t")
    refute_match(/Widget/, await_screen(%r{^700 allocated.*/gadg.t .*#{HINTS}}m))
    press "Escape"
    await_screen(/Widget/)
  end

  def test_a_row_opens_its_stacks
    watch_hoard("--stack-rate 1")
    press "Down", "Enter"
    await_screen(/1 stack .*Gadget at .*^100%: 700 allocated, 700 live.*700 survived.*hoard/m)
    press "Left"
    await_screen(/^>.*Gadget/)
  end

  def test_focus_looks_at_frames
    prepare
    @target.evaluate(HOARD)
    watch("--stack-rate 1 --focus '#hoard$'")
    @target.call(:make, 9000)
    @target.evaluate("hoard.size")
    refute_match(/Widget/, await_screen(/ 700 .*Gadget/))
  end

  def test_a_pause_holds_the_screen_but_a_save_has_everything
    watch
    press "p"
    await_screen(/PAUSED/)
    @target.call(:make, 1234)
    press "o", "Enter"
    name = await_screen(/^Saved memattach-#{@target.pid}-\w+\.json/)[/^Saved (\S+)/, 1]
    assert_equal 1234, count(JSON.parse(File.read("#{scratch}/#{name}")), class: "Widget")
    refute_match(/Widget/, terminal.screen)
    press "Space"
    await_screen(/1,234 .*Widget/)
  end

  def test_a_save_replaces_nothing_and_its_name_gives_the_format
    watch
    @target.call(:make, 1234)
    save_as("a.folded", /^Saved a.folded/)
    save_as("a.folded", /already exists/)
    save_as("a.html", /^Saved a.html/)
    assert_match(/\A<!doctype html/i, File.read("#{scratch}/a.html"))
    save_as("no/a.json", /No such file/)
    assert_match(/;Widget 1234$/, File.read("#{scratch}/a.folded"))
  end

  def test_switching_between_workers
    prepare("family.rb")
    worker = @target.call(:start_child, log = "#{scratch}/log")
    wait_until("the worker is ready") { File.size?(log) }
    watch("-s")
    Process.kill("USR1", worker)
    @target.call(:make, 1234)
    await_screen(/\A2 processes.*Widget.*Orphan/m)
    press "Tab"
    refute_match(/Orphan/, await_screen(/\APID #{@target.pid} \(1 of 2\).*Widget.*#{HINTS}/m))
    press "w"
    await_screen(/^ +all .*^> +#{@target.pid} .*^ +#{worker} /m)
    press "Down", "Enter"
    refute_match(/Widget/, await_screen(/\APID #{worker} \(2 of 2\).* 700 .*Orphan/m))
    Process.kill("KILL", worker)
    await_screen(/\(2 of 2, ended\)/)
  end

  def test_help_has_the_warnings_in_full
    prepare("family.rb")
    @target.call(:start_child, "#{scratch}/log")
    watch(shows: /^Warning: Process \d+ has 1 Ruby workers/)
    press "?"
    await_screen(/Add\s--subprocesses.*Sort by.*Group by.*Filter/m)
    press "q"
    await_screen(HINTS)
  end

  def test_it_follows_a_resize_down_to_nothing_and_back
    watch
    @target.call(:make, 1234)
    terminal.resize(140, 45)
    await_screen(/\A(.*\n){44}#{HINTS}/)
    await_screen(/GCs .* Live \d.*Survived.*Widget/m)
    terminal.resize(44, 8)
    await_screen(/\APID(.*\n){4}>.*1,234 .*Widget(.*\n){3}#{HINTS}/)
    terminal.resize(5, 2)
    await_screen(/\A.{3,5}\n.*▾\n\z/)
    terminal.resize(80, 24)
    await_screen(/\APID(.*\n){23}#{HINTS}/)
  end

  def test_hostile_names_stay_text
    watch_hostile
    await_screen(/Größe +\\x1B\]2;owned\\x07\\x0A日本.rb:1$/)
    refute_equal "owned", terminal.ask("pane_title")
  end

  def test_without_utf_8_all_is_ascii
    watch_hostile(env: "LC_ALL=C")
    assert_predicate await_screen(/Allocated\*.*Gr\\xC3\\xB6/m), :ascii_only?
  end

  def test_no_color
    colour = /\e\[(\d+;)*[34][0-7]m/
    watch
    assert_match colour, terminal.screen("-e")
    press "q"
    assert_finishes
    watch(env: "NO_COLOR=1")
    refute_match colour, terminal.screen("-e")
  end

  def test_an_unknown_terminal_in_an_unknown_locale
    watch(env: "TERM=unheard-of LANG=xx_XX.UTF-8")
    @target.call(:make, 1234)
    await_screen(/▁.*^>[^\n]*Widget/m)
    press "F5", "M-Up", "Down"
    await_screen(/row 2 of/)
    press "q"
    assert_finishes
  end

  private

  def watch_hoard(arguments = "")
    prepare
    @target.evaluate(HOARD)
    watch(arguments)
    @target.call(:make, 9000)
    @target.evaluate("hoard.size + bulk.size")
    2.times { @target.gc }
    await_screen(/ 9,000 .*Widget.*\n.* 700 .*Gadget/)
  end

  def watch_hostile(**options)
    terminal.resize(160, 24)
    watch("--focus ^Gr", **options)
    @target.evaluate('Größe = Class.new; eval("Größe.new", nil, "\e]2;owned\a\n日本.rb"); 1')
  end

  def save_as(name, answer)
    press "o", "C-u"
    terminal.type(name)
    await_screen(answer)
  end
end
