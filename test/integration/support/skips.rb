# frozen_string_literal: true

require "minitest/autorun"

# `skip` is for what the machine lacks, such as root or a server. With MEMATTACH_TEST_STRICT, which
# .ci/run and test/full set, it is a failure. So is a run that selects no test.
module Skips
  STRICT = ENV.key?("MEMATTACH_TEST_STRICT")

  class << self
    attr_accessor :any_ran
  end

  Minitest::Test.include(self)
  Minitest.after_run { abort "no test ran" if STRICT && !any_ran }

  def before_setup
    Skips.any_ran = true
    super
  end

  # test/run finds the printed line in ctest's log.
  def skip(reason)
    flunk "unexpected skip: #{reason}" if STRICT
    puts "\nSKIPPED #{location}: #{reason}"
    super
  end

  # The one expected skip: the Ruby under test lacks what the test is about.
  def not_applicable(reason) = raise(Minitest::Skip, "not applicable: #{reason}")
end
