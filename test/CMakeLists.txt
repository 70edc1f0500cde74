pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_subdirectory(${PROJECT_SOURCE_DIR}/fixtures/allocator allocator)
add_subdirectory(${PROJECT_SOURCE_DIR}/fixtures/importer importer)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_compile_definitions(${name} PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/fixtures")
  target_link_libraries(${name} PRIVATE ${MEMATTACH_LIBRARIES} PkgConfig::CMOCKA)
  add_test(NAME unit/${name} COMMAND ${name})
  set_tests_properties(unit/${name} PROPERTIES LABELS unit TIMEOUT 120)
endforeach()

add_dependencies(sites_test allocator_image)
target_compile_definitions(sites_test PRIVATE ALLOCATOR_IMAGE="${ALLOCATOR_IMAGE}")
add_dependencies(imports_test lazy_importer eager_importer resident_importer)
target_compile_definitions(imports_test PRIVATE LAZY_IMPORTER="$<TARGET_FILE:lazy_importer>"
                           EAGER_IMPORTER="$<TARGET_FILE:eager_importer>"
                           RESIDENT_IMPORTER="$<TARGET_FILE:resident_importer>")
target_link_libraries(imports_test PRIVATE ${CMAKE_DL_LIBS})

file(GLOB integration_tests CONFIGURE_DEPENDS integration/*_test.rb)
foreach(script ${integration_tests})
  get_filename_component(name ${script} NAME_WE)
  add_test(NAME integration/${name} COMMAND ruby ${script} --verbose)
  set_tests_properties(integration/${name} PROPERTIES LABELS integration TIMEOUT 1500
                       ENVIRONMENT MEMATTACH=$<TARGET_FILE:memattach>)
endforeach()

if(MEMATTACH_FUZZ)
  add_subdirectory(fuzz)
endif()
