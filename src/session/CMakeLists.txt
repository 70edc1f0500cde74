memattach_library(ma_inject ma_rss ma_ruby ma_tally ma_model)
