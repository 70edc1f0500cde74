pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
memattach_library(m PkgConfig::ZLIB)
