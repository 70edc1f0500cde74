# frozen_string_literal: true

def median(samples)
  sorted = samples.sort
  (sorted[sorted.size / 2] + sorted[(sorted.size - 1) / 2]) / 2.0
end

# The median, and the bounds of its 95% confidence interval, which come from the samples' ranks.
def median_and_interval(samples)
  sorted = samples.sort
  outer = [((sorted.size - (1.96 * Math.sqrt(sorted.size))) / 2).floor, 0].max
  [median(sorted), sorted[outer], sorted[~outer]]
end
