file(GLOB commands CONFIGURE_DEPENDS *.c)
add_executable(memattach ${commands})
set_target_properties(memattach PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(memattach PRIVATE ${WARNINGS})
target_link_libraries(memattach PRIVATE ma_cli ma_serve ma_watch ma_leaks ma_session ma_snapshot
                      ma_target ma_render ma_analysis ma_model ma_base)

if(MEMATTACH_STATIC)
  # An archive does not bring what it needs itself, such as libelf's zlib and zstd.
  pkg_check_modules(ARCHIVES REQUIRED libelf)
  target_link_libraries(PkgConfig::LIBELF INTERFACE ${ARCHIVES_STATIC_LDFLAGS})
  target_link_options(memattach PRIVATE -static)
endif()

include(install.cmake)
