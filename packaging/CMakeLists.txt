include(GNUInstallDirs)

# Where the prefix contains Open MPI's own component folder, plain mpiexec finds the components through links there.
configure_file(link-components.cmake.in link-components.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/link-components.cmake)

configure_file(modulefile.in modulefile @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modulefile DESTINATION share/modulefiles/pmembb RENAME ${PROJECT_VERSION})
install(FILES ../docs/pmembb.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY ../docs ../examples ../ior-configs DESTINATION ${CMAKE_INSTALL_DOCDIR} PATTERN pmembb.1 EXCLUDE)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The pmembb developers")
set(CPACK_SET_DESTDIR ON) # So that the script above sees the real prefix.
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
string(REGEX MATCH "^([0-9]+)\\.([0-9]+)" series ${OPEN_MPI_VERSION})
math(EXPR next_minor "${CMAKE_MATCH_2} + 1")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1, openmpi-bin (>= ${series}), openmpi-bin (<< ${CMAKE_MATCH_1}.${next_minor})")
include(CPack)
