memattach_library(ma_proc)
