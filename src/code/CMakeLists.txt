memattach_library(ma_elf ma_x86)
