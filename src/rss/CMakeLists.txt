memattach_library(ma_inject ma_malloc ma_ruby ma_model)
