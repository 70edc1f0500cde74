pkg_check_modules(HEAP_ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
memattach_library(ma_base PkgConfig::HEAP_ZLIB)
