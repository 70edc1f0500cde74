# frozen_string_literal: true

# Reads the contexts of a profile whose fixture allocates objects of the class Item.
module Contexts
  # By context, the runs and the Items.
  def runs_and_items(report)
    parts = report["sites"].select { _1["class"] == "Item" }.flat_map { _1["contexts"] || [] }
    report["contexts"].to_h do |context|
      items = parts.select { _1["name"] == context["name"] }.sum { _1["allocated"] }
      [context["name"], [context["count"], items]]
    end
  end
end
