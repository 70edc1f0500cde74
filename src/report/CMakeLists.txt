pkg_check_modules(REPORT_LIBRARIES REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c zlib)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/pprof.pb-c)
add_custom_command(OUTPUT ${generated}.c ${generated}.h
                   COMMAND ${PROTOC_C} --c_out=${CMAKE_CURRENT_BINARY_DIR} pprof.proto
                   WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} DEPENDS pprof.proto)
add_library(pprof_messages STATIC ${generated}.c)
target_include_directories(pprof_messages SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(pprof_messages PUBLIC PkgConfig::REPORT_LIBRARIES)

memattach_library(ma_analysis pprof_messages PkgConfig::REPORT_LIBRARIES)
