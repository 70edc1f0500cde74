pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET GLOBAL ncursesw)
find_program(TIC tic REQUIRED)
find_package(Threads REQUIRED)

memattach_library(ma_probes ma_session ma_snapshot ma_target ma_render ma_report ma_model ma_os_proc
                  ma_base PkgConfig::NCURSES Threads::Threads)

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
