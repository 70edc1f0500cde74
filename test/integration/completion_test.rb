# frozen_string_literal: true

require_relative "support/live_test"
require_relative "support/tmux"

# Tab in real shells, each in a PID namespace whose only Ruby is its own.
class CompletionTest < LiveTest
  NAMESPACE = "unshare --user --map-root-user --pid --fork --mount-proc --kill-child"
  SHELLS = {
    bash: ["bash --norc", "source <(memattach completion bash)"],
    installed_bash: ["bash --norc", "memattach completion bash > completions/memattach; " \
                                    "BASH_COMPLETION_USER_DIR=.; " \
                                    "source /usr/share/bash-completion/bash_completion"],
    zsh: ["zsh -f", "autoload compinit; compinit -uD; source <(memattach completion zsh)"],
    installed_zsh: ["zsh -f", "memattach completion zsh > completions/_memattach; " \
                              "fpath+=$PWD/completions; autoload compinit; compinit -uD"]
  }.freeze
  COMPLETIONS = {
    "lea" => "leaks", "help rep" => "report", "--subp" => "--subprocesses",
    "report --by cl" => "class", "report --sort=by" => "--sort=bytes", "-sf ppr" => "pprof",
    "-d 5 -o prof" => "profile.json", "report prof" => "profile.json", "-n 5 di" => "diff",
    "completion z" => "zsh", "run -s -- sha256su" => "sha256sum",
    "run cat prof" => "profile.json", "heap --str" => "--strings"
  }.freeze

  SHELLS.each do |name, (shell, setup)|
    define_method("test_#{name}") do
      start_shell(shell, setup)
      COMPLETIONS.each do |typed, word|
        assert_completes typed, typed.sub(/\S+\z/, word)
      end
      ["list --subp", "list -f ppr", "list prof", "-d prof"].each { assert_completes _1, _1 }
      pid = start_ruby
      assert_completes "leaks -p ", "leaks -p #{pid}"
      assert_completes "--pid=", "--pid=#{pid}"
    end
  end

  def test_zsh_describes_each_process_as_text
    start_shell(*SHELLS[:zsh])
    pids = Array.new(2) { start_ruby }
    @terminal.write("memattach -p \t\t")
    pids.each { |pid| assert @terminal.await(/^[\d ]*\b#{pid}\b.*-- \$\(touch owned\): \\x1B\[2J/) }
    refute_path_exists "#{scratch}/owned"
  end

  def test_another_shell_is_refused
    _, errors, status = memattach("completion", "fish")
    assert_equal [2, true], [status, errors.include?("bash or zsh")]
  end

  private

  def start_shell(shell, setup)
    FileUtils.mkdir("#{scratch}/completions")
    FileUtils.touch("#{scratch}/profile.json")
    path = "PATH=#{File.dirname(MEMATTACH).shellescape}:/usr/bin:/bin"
    @terminal = own(Tmux.new(scratch, shell: "#{path} #{NAMESPACE} #{shell}"))
    @terminal.type("#{setup}; clear; echo loaded")
    @terminal.await(/^loaded\n#{Tmux::PROMPT}/)
  end

  def start_ruby
    FileUtils.rm_f(file = "#{scratch}/pid")
    File.write("#{scratch}/ruby.rb", '$0 = "$(touch owned): \e[2J"; File.write("pid", $$); sleep')
    @terminal.press("C-u")
    @terminal.type("ruby ruby.rb &")
    wait_until("Ruby runs") { File.size?(file) }
    File.read(file)
  end

  # The mark after the tab shows that the shell is done with it.
  def assert_completes(typed, expected)
    mark = "@#{@marks = @marks.to_i + 1}@"
    @terminal.press("C-u")
    @terminal.write("memattach #{typed}\t#{mark}")
    assert_equal expected, @terminal.await(/#{mark}/)[/memattach (.*?) ?#{mark}/, 1]
  end
end
