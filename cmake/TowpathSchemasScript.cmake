# towpath_add_schemas for builds that do not use CMake:
#
#   cmake -DSCHEMA=x.fbs [-DOUTPUT=folder] [-DIMPORT_DIRS="a;b"] [-DFLATC=flatc] -P <this file>
#
# Writes x_towpath.hpp and flatc's x_generated.h, and the same for each schema that x.fbs includes.
cmake_minimum_required(VERSION 3.25)
include("${CMAKE_CURRENT_LIST_DIR}/TowpathSchemas.cmake")

if(NOT EXISTS "${SCHEMA}")
  message(FATAL_ERROR "there is no schema at \"${SCHEMA}\"; give -DSCHEMA=FILE.fbs before -P")
endif()
find_program(FLATC flatc REQUIRED)
if(NOT OUTPUT)
  set(OUTPUT .)
endif()
file(REAL_PATH "${SCHEMA}" schema)
cmake_path(GET schema PARENT_PATH folders)
foreach(folder IN LISTS IMPORT_DIRS)
  file(REAL_PATH "${folder}" folder)
  list(APPEND folders "${folder}")
endforeach()

_towpath_schema_closure("${schema}" "${folders}" all)
foreach(each IN LISTS all)
  _towpath_schema_closure("${each}" "${folders}" closure)
  _towpath_schema_id("${each}" id)
  execute_process(
    COMMAND "${CMAKE_COMMAND}" "-DFLATC=${FLATC}" "-DSCHEMAS=${closure}" "-DIMPORT_DIRS=${folders}"
            "-DOUTPUT=${OUTPUT}" "-DID=${id}" "-DINCLUDERS=${all}" "-DINCLUDER_DIRS=${folders}" -P
            "${CMAKE_CURRENT_LIST_DIR}/TowpathSchemasGenerate.cmake" COMMAND_ERROR_IS_FATAL ANY)
endforeach()
