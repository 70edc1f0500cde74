memattach_library(ma_tracee ma_elf)
