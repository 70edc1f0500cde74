cmake_minimum_required(VERSION 3.18)
project(memattach VERSION 0.1.0 LANGUAGES C ASM)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

option(MEMATTACH_WERROR "Treat warnings as errors" OFF)
option(MEMATTACH_SANITIZE "Build with ASan and UBSan" OFF)
option(BUILD_TESTING "Build the tests" ON)

set(WARNINGS -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings
    -Wstrict-prototypes -Wmissing-prototypes -Wimplicit-fallthrough)
if(MEMATTACH_WERROR)
  list(APPEND WARNINGS -Werror)
endif()
if(MEMATTACH_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()
add_compile_definitions(_GNU_SOURCE MEMATTACH_VERSION="${PROJECT_VERSION}")
include_directories(include)

find_package(PkgConfig REQUIRED)

# One library a folder of src/. The arguments are all that the folder may depend on.
function(memattach_library)
  get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(ma_${name} STATIC ${sources})
  target_compile_options(ma_${name} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${WARNINGS}>")
  target_link_libraries(ma_${name} PUBLIC ${ARGN})
  set_property(GLOBAL APPEND PROPERTY MEMATTACH_LIBRARIES ma_${name})
endfunction()

file(GLOB folders CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(list_file ${folders})
  get_filename_component(folder ${list_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
get_property(MEMATTACH_LIBRARIES GLOBAL PROPERTY MEMATTACH_LIBRARIES)

file(GLOB commands CONFIGURE_DEPENDS cmd/*.c)
add_executable(memattach ${commands})
target_compile_options(memattach PRIVATE ${WARNINGS})
target_link_libraries(memattach PRIVATE ${MEMATTACH_LIBRARIES})

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
endif()
