pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET GLOBAL capstone)
memattach_library(ma_os_elf ma_protocol PkgConfig::CAPSTONE)
target_sources(ma_arch PRIVATE cpu/snippets.S)
