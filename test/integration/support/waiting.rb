# frozen_string_literal: true

# Tests wait for conditions. The limit only turns a hang into a failure.
module Waiting
  LIMIT = Integer(ENV.fetch("MEMATTACH_TEST_PATIENCE", 60)) # in seconds
  Failure = Class.new(StandardError)

  module_function

  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

  # The block's first true value.
  def wait_until(what)
    deadline = now + LIMIT
    pause = 0.001
    until (value = yield)
      raise Failure, "gave up waiting until #{what}" if now > deadline

      sleep pause
      pause = [pause * 1.2, 0.05].min
    end
    value
  end
end
