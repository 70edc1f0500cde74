memattach_library(ma_model)
