pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET GLOBAL libelf)
find_library(LIBIBERTY iberty REQUIRED) # for its demanglers; it comes only as an archive
memattach_library(ma_base PkgConfig::LIBELF ${LIBIBERTY})
