pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
find_package(Threads REQUIRED)
memattach_library(m Threads::Threads PkgConfig::ZLIB)
