memattach_library(ma_base)
