memattach_library(ma_heap ma_session)
