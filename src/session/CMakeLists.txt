memattach_library(ma_inject ma_ruby ma_tally ma_model)
