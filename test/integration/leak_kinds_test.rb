# frozen_string_literal: true

require_relative "support/leak_hunt"

class LeakKindsTest < LiveTest
  include LeakHunt

  LEAKS = {
    "global" => "$events", "class_variable" => "Kinds::Registry -> @@entries",
    "fiber_local" => "Thread -> fiber-local :seen",
    "thread_variable" => "Thread -> thread-variable :audit",
    "captured" => "Kinds::RECORD -> local history", "closures" => "Kinds::CALLBACKS",
    "queue" => "Kinds::BACKLOG", "integers" => "Kinds::INTEGERS",
    "integer_backlog" => "Kinds::INTEGER_BACKLOG", "string" => "Kinds -> @log",
    "string_keys" => "Kinds::BY_NAME", "nested" => "Kinds::BY_USER -> Hash -> Array",
    "linked_list" => "Kinds -> @chain", "threads" => "(threads)", "classes" => "Kinds::CLASSES",
    "constants_set" => "Kinds::Generated", "symbols" => "Kinds::SYMBOLS",
    "finalizers" => "(finalizers)", "worker" => "Thread -> (stack) -> Kinds::Worker -> @done",
    "copied" => "$copied"
  }.freeze

  # The builds of one version have the same objects.
  RUBIES.uniq(&:version).each do |ruby|
    define_method("test_each_has_its_holder_on_#{ruby.version.tr('.', '_')}") { check_kinds(ruby) }
  end

  def check_kinds(ruby)
    target = start_kinds(LEAKS.keys + %w[full_cache memo window], ruby:)
    report = finish_with("growing", hunt(target))
    assert_equal LEAKS.values.sort, holders(report).sort
    assert_includes holders(report, "bounded"), "Kinds::FULL"

    by_name = finding(report, "Kinds::BY_NAME")
    assert_equal [site_of("BY_NAME[")], sites(by_name).uniq
    assert_in_epsilon by_name["length_per_minute"], by_name["objects_per_minute"], 0.05
    log = finding(report, "Kinds -> @log")
    assert_in_epsilon by_name["length_per_minute"] * 14, log["bytes_per_minute"], 0.05
    assert_equal 0, log["objects_per_minute"]
  end
end
