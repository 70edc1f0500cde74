# frozen_string_literal: true

require_relative "../integration/support/safety_test"

# A process may be left patched for months, so this build must undo what the last release did.
class ReleasedPatchesTest < SafetyTest
  RELEASE = ENV.fetch("MEMATTACH_TEST_RELEASE")
  MODES = { "a profile" => [], "malloc" => %w[--native], "requests" => %w[trace --requests] }.freeze

  MODES.each do |mode, arguments|
    on_each_build "detach after the release was killed in #{mode}" do |ruby|
      not_applicable "the release refuses what GCC 15 has compiled" if ruby.name.start_with?("sid")
      with_release(ruby, arguments) do |target, release|
        release.close
        serve(target) # This leaves its main thread waiting inside a traced call.
        assert_match(/restored process #{target.pid}/, detach(target))
      end
    end

    define_method("test_detach_asks_the_release_to_finish_#{mode.tr(' ', '_')}") do
      with_release(SYSTEM_RUBY, arguments) do |target, release|
        assert_match(/PID #{release.pid}\b/, detach(target))
        assert_predicate release.wait, :success?, release.errors
      end
    end
  end

  def test_an_attach_removes_what_the_release_left
    with_release(SYSTEM_RUBY, %w[--native]) do |target, release|
      release.close
      assert_equal 102, count(profile(target) { serve(target) }, class: "Regexp")
    end
  end

  private

  def serve(target) = target.call(:serve, "method", "/", 100)

  def with_release(ruby, arguments)
    target = start_target("trace/rack.rb", ruby:).tap { serve(_1) }
    before = fingerprint(target)
    release = own(Child.new(RELEASE, *arguments, "-p", target.pid, "-o", "#{scratch}/report"))
    release.await(/^memattach: attached/)
    serve(target)
    assert_patched before, target
    yield target, release
    assert_untouched before, target
    serve(target)
    assert_predicate target.quit, :success?
  end
end
