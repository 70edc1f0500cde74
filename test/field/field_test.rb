# frozen_string_literal: true

require_relative "../integration/support/leak_hunt"

# The first `memattach leaks`, with no option, is right about each program of fixtures/field. A
# program lists the verdicts or kinds that are right after `# expect:`, and marks each line that is
# right with `# cause`.
class FieldTest < LiveTest
  include LeakHunt

  SECONDS = 20
  parallelize_me!

  Dir["#{FIXTURES}/field/*.rb"].each do |file|
    define_method("test_#{File.basename(file, '.rb')}") { check(file) }
  end

  def verdict_on(file)
    program = own(Child.new(SYSTEM_RUBY, "#{FIXTURES}/field_driver.rb", file))
    program.await(/^ready$/)
    run = start_leaks(program, "-d", SECONDS)
    run.report(exit_status: run.wait.exitstatus)
  end

  def check(file)
    report = verdict_on(file)
    text = report["text"].join("\n")
    first, *others = findings(report, "growing")
    assert_includes File.read(file)[/^# expect: (.*)/, 1].split,
                    first ? first["kind"] : report["verdict"], text
    assert_empty others, text
    marked = marked_lines(file)
    assert_includes marked, cause(first), text if marked.any?
  end

  def marked_lines(file)
    File.readlines(file).each_with_index.filter_map do |line, index|
      "#{File.basename(file)}:#{index + 1}" if line.end_with?("# cause\n")
    end
  end
end
