memattach_library(ma_session ma_report ma_heap)
