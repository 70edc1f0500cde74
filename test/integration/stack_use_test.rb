# frozen_string_literal: true

require_relative "support/native_case"

# A stack overflow inside a hook would leave an object half made, so a hook must use no stack.
class StackUseTest < NativeCase
  # A stub that stands in for a call adds this frame, before the object exists.
  WRAPPER_FRAME = 16

  on_each_build("one Ractor") { assert_uses_no_stack measurer(_1) }

  on_each_build "several Ractors", since: "3.0", needs: "Ractors" do |ruby|
    assert_uses_no_stack(measurer(ruby).tap { _1.call(:leave_single_ractor_mode) })
  end

  private

  def measurer(ruby)
    flags = ["-I", extension(ruby, "stack_use.c"), "-r", "stack_use"]
    start_target("disturbed.rb", ruby:, flags:)
  end

  def assert_uses_no_stack(target)
    alone = target.call(:stack_use)
    [[], %w[--sample 3]].each do |options|
      report = profile(target, *options) do
        target.call(:stack_use).zip(alone) do |hooked, plain|
          assert_operator hooked, :<=, plain + WRAPPER_FRAME
        end
      end
      assert_operator count(report, class: "Float"), :>, 100
    end
  end
end
