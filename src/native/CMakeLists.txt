memattach_library(ma_code ma_proc ma_profile)
