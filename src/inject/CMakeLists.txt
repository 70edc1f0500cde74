find_package(Threads REQUIRED)
memattach_library(ma_os_tracee ma_arch Threads::Threads)
