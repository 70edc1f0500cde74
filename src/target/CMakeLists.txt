memattach_library(ma_session ma_inject ma_ruby)
