memattach_library(ma_ring ma_ruby ma_model)
