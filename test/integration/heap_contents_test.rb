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
    "thread variable" => "thread-variable :pool"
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

    assert_empty LABELS.keys - held.keys - ["Data member"]
    held.each { |name, address| assert_includes ours.labels_of(address), LABELS.fetch(name), name }
    assert_equal "Shop", ours.holder(held["constant"])["name"]
    assert_equal [target.pid, ruby.version], ours.heading.values_at("pid", "ruby")
    assert_equal target.evaluate("GC.count"), ours.heading["gcs"]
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
    optional = [their["class"]]
    fields << "references" if Set[*their["references"]] - optional != Set[*our["references"]] - optional
    fields << "class" if their["class"] != our["class"] && our["type"] != "IMEMO"
    [fields, their, our] if fields.any?
  end
end
