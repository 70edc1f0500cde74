# frozen_string_literal: true

require_relative "support/tracer"

# Files that a release saved still open whole, and today's JSON has all that theirs had.
class ReleasedFilesTest < TraceTest
  RELEASED = "#{FIXTURES}/released".freeze
  DEPEND_ON_THE_LOAD = %w[types warnings unfinished].freeze

  { "profile.json" => %w[report profile.json],
    "profile_native.json" => %w[report profile_native.json],
    "verdict.json" => %w[report verdict.json],
    "verdict_native.json" => %w[report verdict_native.json],
    "diff.json" => %w[diff profile.json profile_native.json],
    "snapshot_report.json" => %w[report snapshot.json.gz --top 3],
    "why.json" => %w[why Order snapshot.json.gz] }.each do |name, command|
    define_method("test_#{name.delete_suffix('.json')}_keeps_every_value") do
      now = JSON.parse(output_of(*command, "-f", "json"))
      assert_empty leaves(released(name)).to_a - leaves(now).to_a
    end
  end

  def test_every_file_renders_as_text_and_html
    { "profile.json" => "app.rb:7", "profile_native.json" => "leaker.so!leak",
      "snapshot.json.gz" => "ORDERS", "verdict.json" => "ORDERS",
      "verdict_native.json" => "leaker.so!leak" }.each do |name, culprit|
      %w[text html].each { assert_includes output_of("report", name, "-f", _1), culprit, name }
    end
  end

  # The rate of churn was cut off in the text, and rounded in the JSON.
  def test_a_verdict_shows_the_names_and_figures_that_it_had
    facts = ->(text) { text.sub(%r{\d objects/min}, "").scan(/\S*[\d#!]\S*/) }
    %w[verdict.json verdict_native.json].each do |name|
      assert_equal facts[released(name)["text"].join("\n")], facts[output_of("report", name)]
    end
  end

  def test_a_verdict_that_is_saved_again_needs_no_text_and_loses_nothing
    saved = output_of("report", "verdict_native.json", "-f", "json")
    File.write(copy = "#{scratch}/leaks.json", JSON.generate(JSON.parse(saved).except("text")))
    assert_equal saved, memattach("report", copy, "-f", "json").first
    fewer = JSON.parse(memattach("report", copy, "-f", "json", "--top", 1).first)
    assert_equal [1, 2], [fewer["findings"].size, fewer["findings_left_out"]]
    assert_match(/in 2 places/, fewer["text"].first)
  end

  # memattach does not read traces back, so a new one is compared with them.
  def test_a_trace_keeps_every_member
    target = start_target("trace/rack.rb")
    now = trace_requests(target) { target.call(:serve_many, 2, "/orders/*", 1) }
    request = JSON.parse(File.foreach("#{RELEASED}/requests.jsonl").first)
    assert_empty members(request) - members(now.requests.first)
    assert_empty members(released("trace.json")) - members(now.summary)
  end

  private

  def released(name) = JSON.parse(File.read("#{RELEASED}/#{name}"))

  def output_of(*arguments)
    paths = arguments.map { _1.include?(".json") ? "#{RELEASED}/#{_1}" : _1 }
    text, errors, status = memattach(*paths)
    assert_equal 0, status, errors
    text
  end

  # Each plain value by its path of keys and indexes, but for sentences, whose wording may change.
  def leaves(json, path = [])
    return {} if %w[text notes message].include?(path.last)
    return { path => json } unless json.is_a?(Enumerable)

    pairs = json.is_a?(Hash) ? json : json.each_with_index.map { |item, i| [i, item] }
    pairs.map { |key, value| leaves(value, [*path, key]) }.reduce({}, :merge)
  end

  def members(json)
    leaves(json).keys.map { _1.grep(String) }.reject { _1.intersect?(DEPEND_ON_THE_LOAD) }.uniq
  end
end
