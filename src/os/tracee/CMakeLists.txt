memattach_library(ma_os_proc ma_arch)
