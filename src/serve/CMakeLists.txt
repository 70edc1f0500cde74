pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)

memattach_library(ma_watch ma_render ma_model ma_base PkgConfig::MICROHTTPD)

# Debian's libmicrohttpd refers to GnuTLS, which cannot be linked statically there: p11-kit has no
# archive. memattach serves no TLS, so each of those symbols becomes one of no_tls.c.
if(MEMATTACH_STATIC)
  target_compile_definitions(ma_serve PRIVATE MEMATTACH_STATIC)
  execute_process(COMMAND ${CMAKE_NM} --undefined-only ${MICROHTTPD_LINK_LIBRARIES}
                  OUTPUT_VARIABLE symbols ERROR_QUIET)
  string(REGEX MATCHALL "gnutls_[a-z0-9_]+" symbols "${symbols}")
  list(REMOVE_DUPLICATES symbols)
  foreach(symbol ${symbols})
    set(replacement no_tls_abort)
    if(symbol MATCHES "^gnutls_global_(de)?init$")
      set(replacement no_tls_succeed)
    endif()
    target_link_options(ma_serve INTERFACE -Wl,--defsym=${symbol}=${replacement})
  endforeach()
endif()
