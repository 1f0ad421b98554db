# Builds and runs consumer/ as a user would: on a prefix that was installed and then moved, or
# through FetchContent.
cmake_minimum_required(VERSION 3.25)

macro(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endmacro()

file(REMOVE_RECURSE "${SCRATCH}")
set(consumer "${SCRATCH}/consumer")
set(fetch_from "")
if(WAY STREQUAL "Installed")
  set(prefix "${SCRATCH}/moved prefix")
  run("${CMAKE_COMMAND}" --install "${BUILD}" --prefix "${SCRATCH}/first" OUTPUT_QUIET)
  file(RENAME "${SCRATCH}/first" "${prefix}")
  list(PREPEND PREFIX_PATH "${prefix}")
  if(HAS_CLI)
    run("${prefix}/bin/towpath" --help OUTPUT_QUIET)
  endif()
else()
  set(fetch_from "${SOURCE}")
endif()

execute_process(
  COMMAND "${CMAKE_COMMAND}" -S "${CMAKE_CURRENT_LIST_DIR}/consumer" -B "${consumer}" -G
          "${GENERATOR}" "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_PREFIX_PATH=${PREFIX_PATH}"
          "-DFETCH_FROM=${fetch_from}" COMMAND_ERROR_IS_FATAL ANY)
if(fetch_from AND NOT BUILD_FETCHED)
  return()
endif()

run("${CMAKE_COMMAND}" --build "${consumer}" --parallel 2)
file(GLOB programs "${consumer}/bin/on_*")
foreach(program IN LISTS programs)
  run("${program}")
endforeach()
foreach(program on_codecs on_runtime)
  execute_process(COMMAND ldd "${consumer}/bin/${program}" OUTPUT_VARIABLE libraries
                          COMMAND_ERROR_IS_FATAL ANY)
  if(libraries MATCHES "libzmq")
    message(FATAL_ERROR "${program} links ZeroMQ:\n${libraries}")
  endif()
endforeach()
