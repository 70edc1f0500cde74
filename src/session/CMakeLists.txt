find_package(Threads REQUIRED)
memattach_library(ma_inject ma_ruby ma_tally ma_model Threads::Threads)
