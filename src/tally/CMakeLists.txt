memattach_library(ma_protocol ma_ruby ma_model)
