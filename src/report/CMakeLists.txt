memattach_library(ma_analysis ma_model ma_base)
