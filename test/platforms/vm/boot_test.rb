# frozen_string_literal: true

require "minitest/autorun"
require "open3"
require "tmpdir"

# The rig itself, from the host. One that lost an exit status would pass every test.
class BootTest < Minitest::Test
  def test_a_command_runs_cut_off_from_the_host_and_its_results_come_back
    Dir.mktmpdir("memattach") do |folder|
      File.write("#{folder}/given", "from the host\n")
      script = 'cat given; echo "$0" >&2; ls /sys/class/net; grep -cw xsave /proc/cpuinfo; ' \
               "echo changed >given && exit 3"
      out, err, status = boot("--cpu", "qemu64", "trixie", "sh", "-c", script, "it's $ one word",
                              chdir: folder)
      assert_equal ["from the host\nit's $ one word\nlo\n0\n", 3], [out, status.exitstatus], err
      assert_equal "from the host\n", File.read("#{folder}/given")
    end
  end

  def test_a_command_that_hangs
    _, err, status = boot("--timeout", "1", "trixie", "sleep", "infinity")
    assert_equal 124, status.exitstatus
    assert_match(/had not ended after 1 s/, err)
  end

  def test_a_machine_that_ends_early
    _, err, status = boot("trixie", "/run/busybox", "poweroff", "-f")
    assert_equal 125, status.exitstatus
    assert_match(/ended before the command/, err)
  end

  private

  def boot(...) = Open3.capture3("#{__dir__}/boot", ...)
end
