# frozen_string_literal: true

# Checks a report against the "# makes CLASS N, keeps M" comments of a fixture.
module Marks
  RESIDUE = 5 # Dead objects that Ruby's conservative scan of the stacks may keep.
  Mark = Struct.new(:site, :made, :kept)

  def marks_of(file)
    marks = File.foreach(file).with_index(1).filter_map do |text, line|
      name, made, kept = text.match(/\S +# makes (.+) (\d+), keeps (\d+)$/)&.captures
      Mark.new({ file:, line:, class: name }, made.to_i, kept.to_i) if name
    end
    marks.tap { refute_empty marks }
  end

  def assert_marks(report, target, residue: RESIDUE)
    marks_of(target.file).each do |mark|
      assert_equal mark.made, count(report, **mark.site), "made at #{mark.site}"
      assert_includes mark.kept..(mark.kept + residue), count(report, "live", **mark.site),
                      "kept at #{mark.site}"
    end
  end

  # The report of one call, with the garbage collected. The call's result goes to the block.
  def profile_call(target, call, *options)
    profile(target, *options) do
      result = target.call(*call)
      yield result if block_given?
      target.gc
    end
  end

  def line_of(target, text) = File.readlines(target.file).index { _1.include?(text) } + 1
end
