# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)

# memattach prints these itself, from its tables of commands and options.
set(shared ${PROJECT_BINARY_DIR}/share)
add_custom_command(OUTPUT ${shared}/memattach.1.gz ${shared}/memattach ${shared}/_memattach
  DEPENDS memattach VERBATIM
  COMMAND ${CMAKE_COMMAND} -E make_directory ${shared}
  COMMAND memattach help --man > ${shared}/memattach.1
  COMMAND gzip -9 --no-name --force ${shared}/memattach.1
  COMMAND memattach completion bash > ${shared}/memattach
  COMMAND memattach completion zsh > ${shared}/_memattach)
add_custom_target(manual ALL DEPENDS ${shared}/memattach.1.gz)

install(TARGETS memattach)
install(FILES ${shared}/memattach.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${shared}/memattach DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${PROJECT_SOURCE_DIR}/README.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)
install(FILES fleet/memattach.service DESTINATION lib/systemd/system)
install(FILES fleet/alerts.yaml fleet/daemonset.yaml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
file(GLOB licences ${PROJECT_BINARY_DIR}/src/render/node_modules/*/LICENSE)
foreach(licence ${licences})
  string(REGEX REPLACE ".*/([^/]+)/LICENSE" "\\1" library ${licence})
  install(FILES ${licence} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licences RENAME ${library})
endforeach()
# Debian's zsh looks in one folder under /usr, and in another under /usr/local.
install(CODE "
  set(folder ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES \"/usr/?$\" AND EXISTS /etc/debian_version)
    set(folder ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
  endif()
  file(INSTALL \"${shared}/_memattach\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/\${folder}\")")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The memattach developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "tells why a running Ruby process is growing")
set(CPACK_PACKAGE_DESCRIPTION "\
It attaches by PID, counts every object that is allocated and freed, reports
what survives and who holds it, and then puts every byte back. It needs no
gem, no restart and no debug symbols.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
if(NOT MEMATTACH_STATIC)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
