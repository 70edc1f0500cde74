# frozen_string_literal: true

require_relative "support/native_case"
require_relative "support/tracer"

# musl's allocating functions call one another through its PLT, as any library would call them.
class TraceMemoryTest < NativeCase
  CALLS = 5000

  { "in totals" => :totals, "with requests" => :with_requests }.each do |name, way|
    on_each_build "an allocation counts once #{name}" do |ruby|
      target = leaker(ruby)
      memory = send(way, target) do
        target.evaluate("#{CALLS}.times { Leaker.leak_zeroed; Leaker.leak_aligned; " \
                        "Leaker.leak_copy }")
      end
      # The malloc is strdup's. Ruby adds a few calls of its own.
      %w[malloc calloc posix_memalign aligned_alloc memalign].each do |function|
        assert_includes CALLS..(CALLS + 500), memory.dig(function, "calls"), function
      end
    end
  end

  private

  def totals(target, &) = profile(target, command: "trace", &)["memory"]

  def with_requests(target)
    tracer = own(RequestTracer.new("-p", target.pid)).attached
    yield
    tracer.finish.summary["memory"]
  end
end
