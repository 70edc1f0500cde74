# frozen_string_literal: true

require_relative "support/leak_hunt"

class LeaksShopTest < LeakHunt
  def assert_shop_leaks(report)
    bus = "Shop::BUS -> @subscribers -> [:price_changed]"
    assert_equal ["Shop::Audit -> @trail", bus, "Shop::Pricing::QUOTES"], holders(report).sort
    assert_equal %w[pricing.rb:13 pricing.rb:8],
                 sites(finding(report, "Shop::Pricing::QUOTES")).uniq.sort
    assert_includes sites(finding(report, bus)), "events.rb:8"
    assert_includes holders(report, "bounded"), "Shop::App::FRAGMENTS -> @data"
    assert_includes report["findings"].select { _1["status"] == "churn" }.flat_map { sites(_1) },
                    "search.rb:6"
  end

  def test_the_shop_in_cluster_mode
    shop = start_shop(workers: 2, env: { "FRAGMENTS" => "30" })
    shop.visit(300)
    shop.under_load { assert_shop_leaks leaks(shop, "-s", "-d", 15, status: GROWING) }
    report = leaks(shop, "-d", 1.5, status: INCONCLUSIVE)
    assert_includes warnings(report), "workers"
  end

  def test_the_mended_shop_is_clean
    shop = start_shop(env: { "RUBYOPT" => "-r#{FIXTURES}/shop_mended.rb" })
    shop.visit(400)
    shop.under_load { assert_equal "clean", leaks(shop, "-d", 8, status: 0)["verdict"] }
  end
end
