# frozen_string_literal: true

require "set"
require_relative "safety_test"

# The lines of a heap dump, whether Ruby wrote it or memattach.
class Dump
  attr_reader :lines, :roots, :objects

  def initialize(text)
    @lines = text.scrub.each_line.map { JSON.parse(_1) }
    @roots, objects = lines.partition { _1["type"] == "ROOT" }
    @objects = objects.to_h { [_1["address"], _1] }
  end

  def heading = lines.first.fetch("memattach")
  def ending = lines.last.fetch("memattach_end")
  def edges(line) = [*line["references"], *line["class"], *line["labels"]&.keys]
  def labels_of(address) = lines.filter_map { _1.dig("labels", address) }
  def holder(address) = lines.find { _1.dig("labels", address) }

  def instances(name)
    address = lines.find { _1["name"] == name }.fetch("address")
    lines.select { _1["class"] == address && _1["type"] == "OBJECT" }
  end

  # A block says which objects may be passed through.
  def reachable(from = roots)
    seen = Set.new
    pending = from.flat_map { edges(_1) }
    while (address = pending.pop)
      next unless (line = objects[address]) && seen.add?(address)

      pending.concat(edges(line)) if !block_given? || yield(line)
    end
    seen
  end
end

# The base of tests that take snapshots.
class SnapshotTest < SafetyTest
  def heap(target, *arguments, **options)
    memattach("heap", "-p", pid_of(target), *arguments, **options)
  end

  def snapshot(...) = whole(*heap(...))

  # Of `heap -d`, which profiles while the block runs. Its file is scratch/heap.json.
  def snapshot_after_profile(target, through: [])
    path = "#{scratch}/heap.json"
    heap = own(Child.new(*through, MEMATTACH, "heap", "-p", target.pid, "-d", "1h", "-o", path))
    heap.await(/^memattach: attached/)
    yield heap
    heap.signal("INT")
    assert_predicate heap.wait, :success?, heap.errors
    Dump.new(File.read(path))
  end

  # A snapshot that has both ends, no gaps, and no edge that leads nowhere.
  def whole(text, errors, status)
    assert_equal 0, status, errors
    refute_match(/warning/, errors)
    Dump.new(text).tap do |dump|
      assert_equal dump.objects.size, dump.ending["objects"]
      assert_empty dump.lines.flat_map { dump.edges(_1) }.reject { dump.objects.key?(_1) }
    end
  end

  def assert_no_snapshot(target, message, *arguments, **options)
    before = fingerprint(target)
    assert_fails(message, "heap", "-p", pid_of(target), "-o", "#{scratch}/heap.json", *arguments,
                 **options)
    assert_empty Dir.children(scratch).grep(/heap\.json/)
    assert_empty children(target)
    assert_untouched before, target
  end

  # A memattach whose output nobody reads yet, the pipe, and the id of the copy that it holds.
  def stalled_snapshot(target, *arguments, through: [])
    reader, writer = IO.pipe
    heap = own(Child.new(*through, MEMATTACH, "heap", "-p", pid_of(target), *arguments,
                         out: writer))
    writer.close
    assert reader.wait_readable(LIMIT)
    [heap, reader, children(target).fetch(0)]
  end

  def wait_until_idle(target)
    wait_until("the target is idle") { states(target) == ["S"] }
  end
end
