# The installed package, which may be moved, and CPack's .deb and tarball of it.
# towpath_library has listed the libraries already.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/towpath)
install(DIRECTORY include/towpath TYPE INCLUDE)
install(EXPORT towpathTargets NAMESPACE towpath:: DESTINATION ${package_folder})
write_basic_package_version_file(towpathConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/towpathConfig.cmake ${PROJECT_BINARY_DIR}/towpathConfigVersion.cmake
              cmake/Dependencies.cmake cmake/TowpathSchemas.cmake cmake/TowpathSchemasGenerate.cmake
              cmake/TowpathSchemasScript.cmake
        DESTINATION ${package_folder})

include(${CMAKE_CURRENT_LIST_DIR}/PkgConfig.cmake)
towpath_pkg_config(towpath towpath_towpath "${PROJECT_DESCRIPTION}")
towpath_pkg_config(towpath-codecs towpath_codecs "Streaming codecs")
towpath_pkg_config(towpath-runtime towpath_runtime "Channels, thread pools, futures and coroutines")
if(TOWPATH_BUILD_NATS)
  towpath_pkg_config(towpath-nats towpath_nats "Bridges between Towpath and NATS JetStream")
endif()

# The docs keep the layout of the source tree, so that their links hold.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples schemas TYPE DOC PATTERN CMakeLists.txt EXCLUDE
        PATTERN __pycache__ EXCLUDE)
# Code from these packages' headers is compiled in, and their licences ask for a notice beside it.
foreach(package cppzmq-dev libcli11-dev libflatbuffers-dev libfmt-dev rapidjson-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party
          RENAME ${package}.copyright OPTIONAL)
endforeach()

if(TARGET towpath_cli)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET towpath_cli APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_libraries}")
  set_property(TARGET towpath_cli PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS towpath_cli)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  if(EXISTS /etc/debian_version)
    list(APPEND CPACK_GENERATOR DEB)
  endif()
  set(CPACK_PACKAGE_CONTACT "The Towpath project")
  set(CPACK_PACKAGE_DESCRIPTION "C++20 libraries, their CMake package and the towpath command.")
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
  set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  # Adds the versions of the shared libraries, so that a system with others refuses the package.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # A program on Towpath needs what Towpath was built with, but for tools and header-only libraries.
  file(STRINGS cmake/packages/build.txt needed)
  list(REMOVE_ITEM needed g++ cmake ninja-build cppzmq-dev rapidjson-dev libcli11-dev)
  list(JOIN needed ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, cmake")
  include(CPack)
endif()
