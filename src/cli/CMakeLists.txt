pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)
find_program(TIC tic REQUIRED)

# The top library, which may use all the others.
get_property(below GLOBAL PROPERTY MEMATTACH_LIBRARIES)
memattach_library(${below} PkgConfig::NCURSES)

# ncurses takes a compiled description from $TERMINFO, in the form that `tic -Q` prints.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS fallback.terminfo)
execute_process(COMMAND ${TIC} -I -0 -q -Q1 ${CMAKE_CURRENT_SOURCE_DIR}/fallback.terminfo
                OUTPUT_VARIABLE description OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT description MATCHES "^hex:[0-9A-F]+$")
  message(FATAL_ERROR "${TIC} cannot compile src/cli/fallback.terminfo; it needs ncurses 6.1")
endif()
set_source_files_properties(terminal.c PROPERTIES
                            COMPILE_DEFINITIONS FALLBACK_TERMINFO="${description}")

string(TIMESTAMP today %Y-%m-%d UTC)
set_source_files_properties(manual.c PROPERTIES COMPILE_DEFINITIONS MANUAL_DATE="${today}")
