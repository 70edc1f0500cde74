memattach_library(ma_report ma_trace)
