# frozen_string_literal: true

require_relative "pages"
require_relative "saved_profiles"

# For tests that open the pages of profiles with known counts.
module ProfilePages
  include SavedProfiles
  include Pages

  def show(saved = profile, *arguments, **options)
    output_of("report", save(saved), "-o", "page.html", *arguments)
    open_page(path("page.html"), **options)
  end

  # Line 9 of the cart makes objects of two classes, and also calls the gem.
  def shop_profile
    cart = { file: "/srv/app/lib/cart.rb", line: 9 }
    profile(totals: counts(1340, 86, 68)).tap do |saved|
      saved[:sites] += [{ **cart, class: "String", **counts(300, 36, 28) },
                        { **cart, class: "Array", **counts(10, 10, 10) }]
      saved[:stacks] += [{ site: 2, frames: [2], **counts(300, 36, 28) },
                         { site: 3, frames: [2], **counts(10, 10, 10) }]
    end
  end
end
