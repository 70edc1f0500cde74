# frozen_string_literal: true

require_relative "support/leak_hunt"

class LeaksShopTest < LiveTest
  include LeakHunt

  def assert_shop_leaks(report)
    bus = "Shop::BUS -> @subscribers -> [:price_changed]"
    assert_equal ["Shop::Audit -> @trail", bus, "Shop::Pricing::QUOTES"], holders(report).sort
    assert_equal %w[pricing.rb:13 pricing.rb:8],
                 sites(finding(report, "Shop::Pricing::QUOTES")).uniq.sort
    assert_includes sites(finding(report, bus)), "events.rb:8"
    assert_includes holders(report, "bounded"), "Shop::App::FRAGMENTS -> @data"
    assert_includes findings(report, "churn").flat_map { sites(_1) }, "search.rb:6"
  end

  # The light load lets snapshots meet requests that are under way.
  def test_the_shop_in_cluster_mode
    shop = start_shop(workers: 2, env: { "FRAGMENTS" => "30" })
    shop.visit(300)
    shop.under_load(pause: 0.03) do
      run = hunt(shop, "-s", watched: shop.workers) { shop.visit(200) }
      assert_shop_leaks finish_with("growing", run)
    end
    assert_includes warnings(finish_with("inconclusive", start_leaks(shop))), "workers"
  end

  def test_the_mended_shop_is_clean
    shop = start_shop(env: { "RUBYOPT" => "-r#{FIXTURES}/shop_mended.rb" })
    shop.visit(400)
    finish_with "clean", hunt(shop) { shop.visit(200) }
  end
end
