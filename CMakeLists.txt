cmake_minimum_required(VERSION 3.25)
project(
  towpath
  VERSION 0.1.0
  DESCRIPTION "Streaming codecs and a brokerless message bus"
  LANGUAGES CXX)

option(TOWPATH_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TOWPATH_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TOWPATH_BUILD_CLI "Build the towpath command" ${PROJECT_IS_TOP_LEVEL})
option(TOWPATH_BUILD_NATS "Build the bridge to NATS JetStream (needs libnats)" ${TOWPATH_BUILD_CLI})
option(TOWPATH_INSTALL "Make install rules" ${PROJECT_IS_TOP_LEVEL})
option(TOWPATH_TEST_PACKAGE "Also test the installed package, by building a program on it" OFF)
option(TOWPATH_TEST_DOCS "Also compile the C++ snippets of the docs, with the tests" OFF)
option(TOWPATH_TEST_RELEASE "Also test links to the last release, built from the git history" OFF)
option(TOWPATH_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TOWPATH_BUILD_FUZZERS "Build the libFuzzer targets (needs clang)" OFF)
option(TOWPATH_WERROR "Treat warnings in Towpath's own code as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endif()

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
include(cmake/TowpathSchemas.cmake)

add_subdirectory(codecs)
add_subdirectory(bus)
if(TOWPATH_INSTALL)
  include(cmake/Install.cmake)
endif()

if(TOWPATH_BUILD_EXAMPLES)
  towpath_add_subdirectories(examples)
endif()
if(TOWPATH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TOWPATH_BUILD_BENCHMARKS)
  add_subdirectory(bench/support)
  towpath_add_subdirectories(bench support)
endif()
