# frozen_string_literal: true

require_relative "support/leak_hunt"

class LeaksContextsTest < LiveTest
  include LeakHunt

  def test_a_finding_names_the_jobs_that_feed_it
    report = finish_with("growing", hunt(start_target("contexts/leaks.rb")))
    feeders = findings(report, "growing").to_h do |finding|
      [finding["holder"] || finding["kind"], finding["contexts"].map { _1["name"] }]
    end
    assert_equal({ "KEPT" => ["KeepingJob"], "LOG" => ["LoggingJob"], "native" => ["LoggingJob"] },
                 feeders, report["text"].join("\n"))
    assert_equal "job", finding(report, "KEPT").dig("contexts", 0, "kind")
    File.write(file = "#{scratch}/verdict.json", JSON.generate(report))
    %w[text html].each do |format|
      assert_includes memattach("report", file, "-f", format).first, "Fed by: KeepingJob"
    end
  end
end
