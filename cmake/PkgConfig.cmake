# .pc files for the installed libraries, written from what their targets link.

# Appends to `libraries` ours that `target` needs, each before those that it needs in turn, and to
# `modules` the others' pkg-config names.
function(_towpath_collect_links target)
  get_target_property(name ${target} OUTPUT_NAME)
  if(NOT name)
    set(name ${target})
  endif()
  list(REMOVE_ITEM libraries -l${name})
  list(APPEND libraries -l${name})
  get_property(links TARGET ${target} PROPERTY LINK_LIBRARIES)
  foreach(link IN LISTS links)
    if(link MATCHES "^towpath::(.+)")
      _towpath_collect_links(towpath_${CMAKE_MATCH_1})
    elseif(link MATCHES "^PkgConfig::(.+)")
      list(APPEND modules ${${CMAKE_MATCH_1}_MODULE_NAME})
    elseif(link STREQUAL "fmt::fmt")
      list(APPEND modules fmt)
    elseif(NOT link MATCHES "^(Threads::Threads$|\\$<BUILD_INTERFACE:|::@)")
      message(FATAL_ERROR "${target} links ${link}, which has no known pkg-config name")
    endif()
  endforeach()
  return(PROPAGATE libraries modules)
endfunction()

# Installs <name>.pc. Its paths start from its own folder, so the prefix may be moved.
function(towpath_pkg_config name target description)
  set(libraries "")
  set(modules "")
  _towpath_collect_links(${target})
  list(REMOVE_DUPLICATES modules)
  list(JOIN libraries " " libraries)
  list(JOIN modules " " modules)
  # Generated headers need the headers of the FlatBuffers whose flatc made them.
  set(headers "")
  if(NOT name STREQUAL "towpath-runtime")
    set(headers flatbuffers)
  endif()
  set(requires "Requires: ${modules}\nRequires.private: ${headers}")
  if(BUILD_SHARED_LIBS)
    set(requires "Requires.private: ${modules} ${headers}")
  endif()
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(CONFIGURE OUTPUT ${name}.pc CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@to_headers@
schemas_script=${libdir}/cmake/towpath/TowpathSchemasScript.cmake

Name: @name@
Description: @description@
Version: @PROJECT_VERSION@
@requires@
Cflags: -I${includedir} -pthread
Libs: -L${libdir} @libraries@ -pthread
]] @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
