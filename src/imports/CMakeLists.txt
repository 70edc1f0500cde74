memattach_library(ma_inject ma_code)
