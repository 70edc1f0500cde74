# frozen_string_literal: true

require_relative "support/snapshots"

class HeapContentsTest < SnapshotTest
  LABELS = {
    "constant" => "::BUS", "private constant" => "::SECRET", "global" => "$cache",
    "module's variable" => "@registry", "class variable" => "@@carts",
    "instance variable" => "@items", "generic variable" => "@tag",
    "variable of a shapeless object" => "@v19", "member" => ".product", "Data member" => ".amount",
    "self" => "self", "outer local" => "local outer", "inner local" => "local inner",
    "small Hash" => "[:price]", "large Hash" => "[:total]", "dynamic Symbol" => "[:made0]",
    "fiber-local" => "fiber-local :request", "suspended fiber's local" => "fiber-local :cursor",
    "thread variable" => "thread-variable :pool", "Fiber storage" => "fiber-storage :tenant"
  }.freeze
  COMPARED = %w[type memsize length size bytesize capacity struct imemo_type name].freeze
  THREADS = %w[VM/thread fiber].freeze
  TEMPORARIES = 20

  on_each_ruby "a snapshot agrees with dump_all and names its edges" do |ruby|
    target = start_target("holders.rb", ruby:)
    held = target.call(:held)
    2.times { target.call(:dump_all, "#{scratch}/own.json") }
    wait_until_idle(target)
    ours = snapshot(target)
    assert_agrees Dump.new(File.read("#{scratch}/own.json")), ours

    newer = ruby.since?("3.2") ? [] : ["Data member", "Fiber storage"]
    assert_empty LABELS.keys - held.keys - newer
    held.each { |name, address| assert_includes ours.labels_of(address), LABELS.fetch(name), name }
    assert_equal "Shop", ours.holder(held["constant"])["name"]
    assert_equal [target.pid, ruby.version], ours.heading.values_at("pid", "ruby")
    assert_equal target.evaluate("GC.count"), ours.heading["gcs"]
  end

  def test_strings_are_left_out_unless_asked_for
    target = start_target("holders.rb")
    target.evaluate('KEPT << "hunter1".succ << { "key1".succ => 1 } << :token1.succ; nil')
    secrets = /hunter2|key2|token2/
    text, = heap(target)
    refute_match secrets, text
    refute_match(/"value":/, text)
    values = snapshot(target, "--strings").lines.filter_map { _1["value"] }
    assert_empty %w[hunter2 key2 token2] - values
  end

  def test_hostile_names_stay_text
    target = start_target("holders.rb")
    target.evaluate(<<~'RUBY')
      KEPT << { "a\"\\\n\e[2J\u202e</script>".to_sym => hold("key"), ("k" * 999).to_sym => hold("long") }
      KEPT << Struct.new("\xff\0".b.to_sym).new(hold("member")) << "\xfe\"\n".b
      Object.const_set("Caf\xe9".dup.force_encoding("ISO-8859-1"), Class.new)
      KEPT << Class.new(BasicObject) { def self.name = abort }.new
      nil
    RUBY
    text, = heap(target, "--strings")
    assert_match(/\A[ -~\x7f\n]*\z/, text)
    dump = Dump.new(text)
    labels = target.call(:held).values_at("key", "long", "member").flat_map { dump.labels_of(_1) }
    assert_equal ["[:a\"\\\n\e[2J\u202e</script>]", "[:#{'k' * 255}]", '.\xFF\x00'], labels
    assert_includes dump.lines.map { _1["name"] }, 'Caf\xE9'
    assert_includes dump.lines.map { _1["value"] }, "\\xFE\"\n"
  end

  def test_garbage_is_left_out_with_no_gc
    target = start_target("working.rb")
    gcs = target.evaluate("GC.disable; Thread.new { 5000.times { Marker.new } }.join; GC.count")
    assert_in_delta 1000, snapshot(target, "--gc").instances("Marker").size, 3
    assert_equal gcs, target.evaluate("GC.count")
  end

  def test_an_array_of_more_references_than_a_batch_holds
    target = start_target("working.rb")
    target.evaluate("WIDE = Array.new(300_000) { |n| MARKERS[n % 1000] }; nil")
    wide = snapshot(target).lines.find { _1["length"] == 300_000 }
    assert_equal wide["references"].first(1000) * 300, wide["references"]
  end

  def test_objects_allocated_during_a_profile_have_their_sites
    target = start_target("working.rb")
    before = fingerprint(target)
    dump = snapshot_after_profile(target) do
      target.evaluate('eval("LATE = Array.new(500) { Marker.new }; nil", nil, "late.rb", 7)')
      target.call(:work, "allocating")
    end
    sites = dump.instances("Marker").map { _1.values_at("file", "line") }.tally
    assert_equal [1000, 500], sites.values_at([nil, nil], ["late.rb", 7])
    assert_untouched before, target
  end

  # Each pause ends with this call, so the target runs on for 50 ms before its events are read.
  def test_objects_allocated_just_after_the_fork_lend_no_site
    target = start_target("working.rb")
    delay = [*delaying("rt_sigprocmask", "delay_exit=50ms"), "-D"]
    dump = snapshot_after_profile(target, through: delay) do
      target.call(:work, "replacing")
      wait_until("it has made some") { target.evaluate("!@latest.nil?") }
    end
    assert_delayed
    generations = dump.instances("Marker").filter_map { _1["generation"] }
    assert_operator generations.size, :>=, 1000
    assert_operator generations.max, :<=, dump.heading["gcs"]
  end

  private

  # Between the two, the target returns from dump_all and answers. That changes its main thread, its
  # input and the VM's own tables, and some temporaries come and go.
  def assert_agrees(theirs, ours)
    reachable = theirs.reachable
    assert_operator reachable.size, :>, 10_000
    roots = theirs.roots.reject { _1["root"] == "machine_context" }
    lasting = theirs.reachable(roots) { !THREADS.include?(_1["struct"]) }
    assert_operator lasting.size, :>, reachable.size * 0.95
    assert_empty lasting - ours.objects.keys
    assert_operator (reachable ^ ours.objects.keys).size, :<=, TEMPORARIES
    assert_empty(lasting.filter_map { difference(theirs.objects[_1], ours.objects[_1]) })
  end

  def difference(their, our)
    return if ["VM", *THREADS].include?(their["struct"]) || their["fd"]&.zero?

    fields = COMPARED.select { their.key?(_1) && their[_1] != our[_1] }
    # Through 2.7 it makes up a name for a class without one, and through 3.1 it takes the first
    # reference of an imemo for its class.
    fields -= ["name"] if our["singleton"] || their["name"]&.match?(/\A(#<|(Class|Module)\z)/)
    unshared = Set[*their["references"]] ^ Set[*our["references"]]
    fields << "references" if unshared.delete(their["class"]).any?
    fields << "class" if their["class"] != our["class"] && our["type"] != "IMEMO"
    [fields, their, our] if fields.any?
  end
end
