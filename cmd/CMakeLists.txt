pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)
find_program(TIC tic REQUIRED)

file(GLOB commands CONFIGURE_DEPENDS *.c)
add_executable(memattach ${commands})
set_target_properties(memattach PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(memattach PRIVATE ${WARNINGS})
target_link_libraries(memattach PRIVATE ${MEMATTACH_LIBRARIES} PkgConfig::NCURSES)

# ncurses takes a compiled description from $TERMINFO, in the form that `tic -Q` prints.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fallback.terminfo)
execute_process(COMMAND ${TIC} -I -0 -q -Q1 ${CMAKE_CURRENT_SOURCE_DIR}/fallback.terminfo
                OUTPUT_VARIABLE description OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT description MATCHES "^hex:[0-9A-F]+$")
  message(FATAL_ERROR "${TIC} cannot compile cmd/fallback.terminfo; it needs ncurses 6.1")
endif()
set_source_files_properties(terminal.c PROPERTIES
                            COMPILE_DEFINITIONS FALLBACK_TERMINFO="${description}")

string(TIMESTAMP today %Y-%m-%d UTC)
set_source_files_properties(manual.c PROPERTIES COMPILE_DEFINITIONS MANUAL_DATE="${today}")

if(MEMATTACH_STATIC)
  # An archive does not bring what it needs itself, such as libelf's zlib and zstd.
  pkg_check_modules(ARCHIVES REQUIRED libelf)
  target_link_libraries(PkgConfig::LIBELF INTERFACE ${ARCHIVES_STATIC_LDFLAGS})
  target_link_options(memattach PRIVATE -static)
endif()

include(install.cmake)
