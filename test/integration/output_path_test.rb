# frozen_string_literal: true

require_relative "support/live_test"

# Where -o writes when other users and containers have a say in its path.
class OutputPathTest < LiveTest
  PROFILE = "#{FIXTURES}/profiles/v1.json".freeze
  STRANGER = 65_534

  def setup
    skip "needs root" unless Process.euid.zero?
    File.write(precious, "precious")
    FileUtils.mkdir(path("app"))
    File.chown(STRANGER, STRANGER, path("app"))
  end

  def path(name) = "#{scratch}/#{name}"
  def precious = path("precious")
  def report = @report ||= memattach("report", PROFILE).first
  def disown(name) = path(name).tap { File.lchown(STRANGER, STRANGER, _1) }
  def link(name, to:) = path(name).tap { File.symlink(to, _1) }

  def plant_link(name, to:)
    link(name, to:)
    disown(name)
  end

  def write_to(output, **options)
    out, errors, status = memattach("report", PROFILE, "-o", output, **options)
    assert_equal 0, status, errors
    assert_equal "precious", File.read(precious)
    out
  end

  def assert_refused(pattern, output, command: ["report", PROFILE, "-o"])
    _, errors, status = memattach(*command, output)
    assert_equal [1, "precious"], [status, File.read(precious)], errors
    assert_match pattern, errors
  end

  # The folder in /proc of a process that has a scratch folder of its own, and works in it.
  def container
    skip "needs mount namespaces" unless system("unshare", "--mount", "true", err: File::NULL)
    script = 'mount -t tmpfs none "$0" && cd "$0" && echo ready >&2 && exec sleep 1000'
    child = own(Child.new("unshare", "--mount", "sh", "-c", script, scratch))
    child.await(/ready/)
    "/proc/#{child.pid}"
  end

  def test_another_users_link_is_refused_at_any_place
    refusal = /is a link that belongs to another user \(uid #{STRANGER}\).*Remove it/
    assert_refused refusal, plant_link("app/file", to: precious)
    assert_refused refusal, "#{plant_link('app/folder', to: scratch)}/precious"
    assert_refused refusal, plant_link("app/dangling", to: path("new"))
    assert_refused refusal, link("own", to: "app/file")
    assert_refused refusal, path("app/file"), command: %w[trace -p 1 --requests --summary]
  end

  def test_a_file_that_cannot_be_replaced_is_refused_before_the_attach
    File.chmod(0o1777, scratch)
    File.chmod(0o666, precious)
    through = %W[setpriv --reuid #{STRANGER} --regid #{STRANGER} --clear-groups]
    _, errors, status = memattach("-p", Process.pid, "-o", precious, through:)
    assert_equal [1, "precious"], [status, File.read(precious)]
    assert_match(/only a file's owner replace it/, errors)
    write_to disown("theirs".tap { File.write(path(_1), "") })
  end

  def test_own_links_are_followed
    link("app/up", to: "..")
    write_to link("first", to: "app/up/app/../new")
    assert_equal report, File.read(path("new"))
    assert_equal report, write_to(link("stdout", to: "/dev/stdout"))
    assert_refused(/Too many levels/, link("loop", to: "loop"))
    assert_refused(/Not a directory/, "#{precious}/")
  end

  def test_a_link_of_the_user_who_ran_sudo_is_followed
    write_to plant_link("app/file", to: "../new"), env: { "SUDO_UID" => STRANGER.to_s }
    assert_equal report, File.read(path("new"))
  end

  def test_a_planted_link_only_takes_a_name_with_the_time
    write_to path("app/%t")
    name = Dir.children(path("app")).first
    plant_link("app/#{name}_2", to: precious)
    write_to path("app/%t")
    assert_equal report, File.read(path("app/#{name}_3"))
  end

  def test_another_users_fifo_is_refused
    File.mkfifo(path("app/fifo"))
    assert_refused(/FIFO that belongs to another user/, disown("app/fifo"))
  end

  def test_hard_links_lead_nowhere
    File.link(precious, path("app/file"))
    write_to path("app/file")
    File.link(link("own", to: precious), path("app/link"))
    assert_refused(/hard link to a link/, path("app/link"))
    File.mkfifo(path("fifo"))
    File.link(path("fifo"), path("app/fifo"))
    assert_refused(/hard link to a FIFO/, path("app/fifo"))
  end

  def test_a_folder_that_is_swapped_meanwhile_does_not_move_the_file
    target = start_target("working.rb")
    FileUtils.mkdir(path("app/out"))
    trace = own(Child.new(MEMATTACH, "trace", "-p", target.pid, "-o", path("app/out/precious")))
    trace.await(/^memattach: attached/)
    File.rename(path("app/out"), path("app/moved"))
    plant_link("app/out", to: scratch)
    trace.signal("INT")
    assert_predicate trace.wait, :success?, trace.errors
    assert_equal ["precious", ["precious"]], [File.read(precious), Dir.children(path("app/moved"))]
  end

  def test_a_path_into_a_container_stays_in_it
    process = container
    inside = "#{process}/root#{scratch}"
    File.symlink(precious, "#{inside}/absolute")
    File.symlink("#{'../' * 30}#{precious}", "#{inside}/climbing")
    %w[precious absolute climbing].product([inside, "#{process}/cwd"]) do |name, folder|
      File.write("#{inside}/precious", "old")
      write_to "#{folder}/#{name}"
      assert_equal report, File.read("#{inside}/precious")
    end
    File.symlink("/proc/#{Process.pid}/root#{precious}", "#{inside}/back")
    assert_refused(/out again/, "#{inside}/back")
  end

  def test_a_containers_fifo_is_refused_though_it_is_roots
    process = container
    File.mkfifo("#{process}/cwd/fifo")
    assert_refused(/container may have planted/, "#{process}/cwd/fifo")
    write_to "#{process}/root/dev/null"
  end

  def test_a_file_that_another_user_has_open_is_not_written
    through = ["setpriv", "--reuid=#{STRANGER}", "sh", "-c", "echo ready >&2; exec sleep 1000"]
    reader = own(Child.new(*through, in: precious))
    reader.await(/ready/)
    assert_refused(/descriptor that another user's process/, "/proc/#{reader.pid}/fd/0")
  end

  def test_descriptors_and_process_substitution_are_written
    ['"$@" >(cat); wait $!', '"$@" /dev/fd/7 7>&1', '"$@" -', '"$@" /proc/$$/fd/1; :'].each do |way|
      assert_equal report, memattach("report", PROFILE, "-o", through: ["bash", "-c", way, "-"])[0]
    end
  end
end
