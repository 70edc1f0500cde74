find_package(Threads REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
memattach_library(ma_base ma_protocol PkgConfig::JANSSON Threads::Threads)
