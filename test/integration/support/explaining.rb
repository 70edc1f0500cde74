# frozen_string_literal: true

require_relative "safety_test"

# The base of tests of the parts of RSS, on fixtures/parts.rb.
class ExplainingTest < SafetyTest
  MB = 1_000_000
  PARTS = %w[heap_page malloc_used malloc_free jit stack file memattach other].freeze

  def start_parts(**options) = start_target("parts.rb", **options)

  def explain(target, *arguments, **options)
    out, errors, status = memattach("explain", "-p", pid_of(target), *arguments, **options)
    assert_equal 0, status, errors
    out
  end

  def explained(target, *arguments)
    JSON.parse(explain(target, *arguments, "-f", "json")).tap do |report|
      memory = report["memory"]
      assert_equal(memory["rss_bytes"], PARTS.sum { memory["#{_1}_bytes"].to_i })
    end
  end

  def parts_of(target) = explained(target, "--no-snapshot")["memory"]
  def flowed(text) = text.gsub(/\s+/, " ")

  # A field of smaps_rollup, summed.
  def kernel(field, *pids)
    pids.sum { File.read("/proc/#{_1}/smaps_rollup")[/^#{field}: +(\d+)/, 1].to_i << 10 }
  end

  # By how much RSS and each part grow during the block.
  def growth(target)
    before = parts_of(target)
    yield
    after = parts_of(target)
    [*PARTS, "rss"].to_h { [_1, after["#{_1}_bytes"].to_i - before["#{_1}_bytes"].to_i] }
  end
end
