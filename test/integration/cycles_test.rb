# frozen_string_literal: true

require_relative "support/live_test"

class CyclesTest < LiveTest
  on_each_ruby "a busy target is left as it was" do |ruby|
    target = start_target("busy.rb", ruby:)
    target.call(:healthy?)
    before = fingerprint(target)
    [[], ["--slow-path"], ["--stack-rate", 1], []].each do |options|
      report = profile(target, *options) do
        refute_empty (before - fingerprint(target)).grep(/r-xp .*ruby/), "nothing is patched"
        assert target.call(:healthy?)
      end
      assert_consistent report, slack: COUNTER_BATCH
      assert_equal "restored", report["ending"]
      assert_untouched before, target
    end
    assert target.call(:healthy?)
  end

  def test_a_loaded_server_fails_no_request
    shop = start_shop
    shop.visit(20)
    before = fingerprint(shop, descriptors: false)
    shop.under_load do
      5.times { assert_operator count(profile(shop) { shop.visit(20) }, class: "String"), :>, 1000 }
    end
    assert_untouched before, shop, descriptors: false
  end
end
