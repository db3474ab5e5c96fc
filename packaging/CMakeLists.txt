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
set(pmix_settings ${pmix_PREFIX}/share/pmix-mca-params.conf)
if(pmix_FOUND AND EXISTS ${pmix_settings})
  foreach(script postinst postrm)
    configure_file(divert-pmix-settings.in debian/${script} @ONLY)
    list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/debian/${script})
  endforeach()
endif()
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_LICENSE BSD-3-Clause)
set(CPACK_RPM_PACKAGE_DESCRIPTION "A burst buffer for MPI-IO on stock Open MPI ${series}.")
set(CPACK_RPM_PACKAGE_REQUIRES "libfabric.so.1()(64bit)") # It is loaded at run time, where rpmbuild cannot see it.
# A site's Open MPI may come from no package, and RHEL's provides its libraries under other names.
set(CPACK_RPM_SPEC_MORE_DEFINE "%define __requires_exclude ^lib(mpi|open-pal|mca_)|^mca_\n%define _build_id_links none")
set(CPACK_PACKAGE_RELOCATABLE OFF)
set(CPACK_VERBATIM_VARIABLES ON)
# The package must not claim the folders that Open MPI's own has made.
set(folder ${OPEN_MPI_COMPONENT_DIR})
while(NOT folder STREQUAL "/")
  list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION ${folder})
  cmake_path(GET folder PARENT_PATH folder)
endwhile()
list(APPEND CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
     /usr/libexec /usr/share/man /usr/share/man/man1 /usr/share/modulefiles)
include(CPack)
