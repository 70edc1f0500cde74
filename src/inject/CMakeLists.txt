find_package(Threads REQUIRED)
memattach_library(ma_tracee ma_elf Threads::Threads)
