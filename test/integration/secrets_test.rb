# frozen_string_literal: true

require "zlib"
require_relative "support/tracer"

# Secrets in command lines and request paths are masked, unless --strings is given.
class SecretsTest < TraceTest
  SECRET = /hunter/i
  ARGUMENTS = %w[--password=hunter --token hunter -phunter STRIPE=hunter
                 postgres://app:hunter@db/shop --queue mail].freeze
  MASKED = "--password=*** --token *** -p*** STRIPE=*** postgres://***@db/shop --queue mail"
  PATHS = %w[/a/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.hunter /b/hunter@example.com
             /c/hunter%40example.com /d/xKqzWvHUNTERBnMpLr].freeze
  FORMATS = %w[text json pprof collapsed speedscope html].freeze

  def test_the_arguments_reach_no_format
    target = start_with_secrets
    FORMATS.each { refute_match SECRET, said("-p", target.pid, "-d", 0.05, "-f", _1), _1 }
    [%w[profile], %w[trace], %w[leaks --no-snapshot]].each do |command|
      arguments = [*command, "-p", target.pid, "-d", 0.05, "-f", "json"]
      assert_includes said(*arguments), "rack.rb #{MASKED}"
      assert_includes said(*arguments, "--strings"), ARGUMENTS.join(" ")
    end
  end

  def test_list_masks_arguments_and_titles
    target = start_with_secrets
    assert_includes listed(target), MASKED
    assert_includes listed(target, "--strings"), ARGUMENTS.join(" ")
    target.evaluate('$0 = "mailer: hunter@example.com, token=hunter [shop]"')
    assert_equal "mailer: *** token=*** [shop]", listed(target)
  end

  def test_a_secret_is_judged_before_the_command_is_cut
    target = start_target("idle.rb")
    target.evaluate("$0 = 'a ' * 120 + 'hunter.and.more@example.com'")
    assert_match(/a \*\*\*\z/, listed(target))
  end

  def test_the_choice_of_a_process_is_masked
    2.times { start_with_secrets }
    assert_includes said("check"), MASKED
    assert_includes said("check", "--strings"), ARGUMENTS.join(" ")
  end

  def test_run_masks_a_script_and_what_it_cannot_start
    [["--", SYSTEM_RUBY, "-e", "%w[hunter].dup"], ["--", "ruby --token hunter"]].each do |program|
      assert_includes said("run", "-f", "json", *program), "***"
      refute_match SECRET, said("run", "-f", "json", *program)
      assert_match SECRET, said("run", "-f", "json", "--strings", *program)
    end
  end

  def test_files_that_were_saved_unmasked
    pids = Array.new(2) { ["-p", start_with_secrets.pid] }.flatten
    saved = "#{scratch}/saved.json"
    said(*pids, "-d", 0.05, "--native", "--strings", "-o", saved)
    FORMATS.each { refute_match SECRET, said("report", saved, "-f", _1), _1 }
    %w[text json].each { refute_match SECRET, said("diff", saved, saved, "-f", _1), _1 }
    assert_match SECRET, said("report", saved, "-f", "json", "--strings")
  end

  def test_requests_and_endpoints
    target = start_target("trace/rack.rb")
    result = serve_secrets(target)
    refute_match SECRET, result.text
    assert_equal(%w[/a/*** /b/*** /c/*** /d/***], result.requests.map { _1.dig("request", "path") })
    endpoints = result.summary["endpoints"]
    assert_equal ["GET /a/:id", "GET /b/:id", "GET /c/:id", "GET /d/:id"],
                 endpoints.map { _1["endpoint"] }.sort
    endpoints.each { assert_operator _1["live"], :>=, 50 }
    assert_equal(PATHS, serve_secrets(target, "--strings").requests.map { _1["request"]["path"] })
  end

  def test_the_cut_end_of_a_long_path
    target = start_target("trace/rack.rb")
    path = "#{'/abc' * 124}/hunter.and.more@example.com"
    result = trace_requests(target) { target.call(:serve, "method", path, 1) }
    assert_equal "#{'/abc' * 124}/***", result.requests.first.dig("request", "path")
  end

  private

  def start_with_secrets
    start_target("trace/rack.rb", through: ["sh", "-c", "exec \"$@\" #{ARGUMENTS.join(' ')}", "sh"])
  end

  # All that memattach writes, which must not be a complaint about an option.
  def said(*arguments)
    out, errors, = memattach(*arguments)
    refute_match(/--help/, errors)
    refute_empty out + errors
    (out.b.start_with?("\x1F\x8B".b) ? Zlib.gunzip(out) : out).b + errors.b
  end

  def listed(target, *arguments)
    JSON.parse(memattach("list", "-f", "json", *arguments).first)
        .find { _1["pid"] == target.pid }.fetch("command")
  end

  def serve_secrets(target, *arguments)
    trace_requests(target, *arguments) do
      PATHS.each { target.call(:serve, "method", _1, 1, { "keep" => 50 }) }
    end
  end
end
