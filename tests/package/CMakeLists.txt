# The consumer's files are built by their own project. This target lets clang-tidy see them.
file(GLOB consumer_sources CONFIGURE_DEPENDS consumer/*.cpp)
add_library(package_consumer OBJECT EXCLUDE_FROM_ALL ${consumer_sources})
set_property(TARGET package_consumer PROPERTY UNITY_BUILD OFF)
target_link_libraries(package_consumer PRIVATE towpath::towpath)
towpath_add_schemas(package_consumer consumer/barge.fbs)

# These only have to compile, which no sanitizer changes.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_library(package_beside_x11 OBJECT x11_first.cpp x11_last.cpp)
  set_property(TARGET package_beside_x11 PROPERTY UNITY_BUILD OFF)
  target_link_libraries(package_beside_x11 PRIVATE towpath::towpath)
  towpath_add_schemas(package_beside_x11 consumer/barge.fbs)
endif()

if(NOT TOWPATH_TEST_PACKAGE OR NOT TOWPATH_INSTALL)
  return()
endif()
option(TOWPATH_TEST_FETCHED_BUILD "Build the FetchContent consumer too, and all Towpath again" OFF)

foreach(way Installed Fetched)
  add_test(
    NAME Package.${way}
    COMMAND
      ${CMAKE_COMMAND} -DWAY=${way} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
      -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/${way} -DGENERATOR=${CMAKE_GENERATOR}
      -DCOMPILER=${CMAKE_CXX_COMPILER} "-DPREFIX_PATH=${CMAKE_PREFIX_PATH}"
      -DHAS_CLI=$<TARGET_EXISTS:towpath_cli> -DBUILD_FETCHED=${TOWPATH_TEST_FETCHED_BUILD} -P
      ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
  set_tests_properties(Package.${way} PROPERTIES LABELS package TIMEOUT 1800 COST 100)
endforeach()
