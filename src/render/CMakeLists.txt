pkg_check_modules(PPROF_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c zlib)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/pprof.pb-c)
add_custom_command(OUTPUT ${generated}.c ${generated}.h
                   COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} pprof.proto
                   WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} DEPENDS pprof.proto)
add_library(pprof_messages STATIC ${generated}.c)
target_include_directories(pprof_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pprof_messages PUBLIC PkgConfig::PPROF_LIBRARIES)

memattach_library(ma_report ma_analysis ma_model ma_base pprof_messages PkgConfig::PPROF_LIBRARIES)

# Debian has no flame graph library, so npm fetches the locked one into the build folder.
set(libraries ${CMAKE_CURRENT_BINARY_DIR}/node_modules)
configure_file(html/page/package.json package.json COPYONLY)
configure_file(html/page/package-lock.json package-lock.json COPYONLY)
if(${CMAKE_CURRENT_BINARY_DIR}/package-lock.json IS_NEWER_THAN ${libraries}/.package-lock.json)
  message(STATUS "Fetching the flame graph library with npm")
  execute_process(COMMAND npm ci --prefer-offline --ignore-scripts --no-audit --no-fund
                          --no-update-notifier --fetch-retries=1
                  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} RESULT_VARIABLE failure OUTPUT_QUIET)
  if(failure)
    file(REMOVE_RECURSE ${libraries})
    set(severity WARNING)
    if(MEMATTACH_WERROR)
      set(severity FATAL_ERROR)
    endif()
    message(${severity} "`npm ci` failed (${failure}), so HTML reports would have no flame graph. "
                        "Install npm, let it reach its registry, and run cmake again.")
  endif()
endif()

set(shell ${CMAKE_CURRENT_BINARY_DIR}/shell.html)
file(GLOB parts CONFIGURE_DEPENDS html/page/* ${libraries}/.package-lock.json)
add_custom_command(OUTPUT ${shell} DEPENDS ${parts} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DLIBRARIES=${libraries} -DOUTPUT=${shell}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/html/page/bundle.cmake)
configure_file(html/shell.S.in shell.S @ONLY)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/shell.S PROPERTIES OBJECT_DEPENDS ${shell})
target_sources(ma_render PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shell.S ${shell})
