pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET GLOBAL libelf)
memattach_library(ma_base PkgConfig::LIBELF)
