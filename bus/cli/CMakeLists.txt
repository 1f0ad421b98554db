if(NOT TOWPATH_BUILD_CLI)
  return()
endif()
find_package(RapidJSON CONFIG REQUIRED QUIET)

# Turning messages into text and back needs no bus, and is tested without one.
add_library(
  towpath_cli_format STATIC
  format/flat_schema.cpp
  format/from_json.cpp
  format/json_value.cpp
  format/number.cpp
  format/scalar.cpp
  format/schema_file.cpp
  format/text.cpp
  format/to_json.cpp)
target_include_directories(towpath_cli_format PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(towpath_cli_format SYSTEM PUBLIC ${RAPIDJSON_INCLUDE_DIRS})
target_link_libraries(towpath_cli_format PUBLIC towpath::codecs fmt::fmt ${towpath_flatbuffers})
towpath_warnings(towpath_cli_format)
