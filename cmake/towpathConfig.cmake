# find_package(towpath) gives towpath::towpath, towpath::codecs, towpath::runtime and
# towpath_add_schemas.
if(CMAKE_VERSION VERSION_LESS 3.25)
  set(towpath_FOUND FALSE)
  set(towpath_NOT_FOUND_MESSAGE "Towpath needs CMake 3.25 or later")
  return()
endif()
cmake_policy(VERSION 3.25)

include("${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/towpathTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TowpathSchemas.cmake")
