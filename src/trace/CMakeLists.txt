find_package(Threads REQUIRED)
memattach_library(ma_model ma_protocol Threads::Threads)
