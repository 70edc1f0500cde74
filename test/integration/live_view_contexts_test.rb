# frozen_string_literal: true

require_relative "support/view_test"

# The live view speaks of requests, jobs and the application's lines.
class LiveViewContextsTest < ViewTest
  def test_rows_have_their_lines_and_are_grouped_and_focused_by_context
    prepare("contexts/library.rb")
    watch
    @target.call(:work)
    await_screen(/50,000 .*Hash .*set.rb:\d+\n +~[56]\d% from .*library.rb:6$/)
    press "m"
    await_screen(/Application line\n.*library.rb:6\n.*library.rb:12$/)
    press "c"
    await_screen(/LargeJob\n +10 runs, .* each\n.*SmallJob\n/)
    press "Down", "f"
    await_screen(/in SmallJob.*20,000 [^\n]*Hash [^\n]*\n +from [^\n]*library.rb:12$/m)
    press "Escape"
    await_screen(/50,000 .*Hash/)
    press "q"
    assert_finishes
  end

  def test_by_gives_the_first_grouping
    prepare("contexts/library.rb")
    watch("--by context --focus SmallJob")
    @target.call(:work)
    refute_match(/LargeJob/, await_screen(/Request or job\n.*SmallJob\n +10 runs/))
  end
end
