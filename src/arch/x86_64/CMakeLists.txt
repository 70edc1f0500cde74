pkg_check_modules(CAPSTONE REQUIRED IMPORTED_TARGET GLOBAL capstone)
memattach_library(ma_os_elf PkgConfig::CAPSTONE)
