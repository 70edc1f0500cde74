find_package(Threads REQUIRED)
memattach_library(ma_profile Threads::Threads)
