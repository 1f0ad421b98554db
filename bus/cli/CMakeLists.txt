if(NOT TOWPATH_BUILD_CLI AND NOT TOWPATH_BUILD_PYTHON)
  return()
endif()
find_package(RapidJSON CONFIG REQUIRED QUIET)

# Turning messages into text and back needs no bus, and is tested without one. The Python
# package shares what it knows of FlatBuffers.
add_library(
  towpath_cli_format STATIC
  format/flat_schema.cpp
  format/from_json.cpp
  format/json_value.cpp
  format/message_text.cpp
  format/number.cpp
  format/scalar.cpp
  format/schema_file.cpp
  format/text.cpp
  format/to_json.cpp
  format/value_json.cpp)
target_include_directories(towpath_cli_format PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}
                                                     ${PROJECT_SOURCE_DIR}/codecs)
target_include_directories(towpath_cli_format SYSTEM PUBLIC ${RAPIDJSON_INCLUDE_DIRS})
target_link_libraries(towpath_cli_format PUBLIC towpath::codecs fmt::fmt ${towpath_flatbuffers})
set_property(TARGET towpath_cli_format PROPERTY POSITION_INDEPENDENT_CODE ON)
towpath_warnings(towpath_cli_format)

if(NOT TOWPATH_BUILD_CLI)
  return()
endif()
find_package(CLI11 CONFIG REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS shell/*.cpp verbs/*.cpp)
towpath_program(towpath_cli SOURCES main.cpp ${sources}
                LINK towpath::towpath towpath::protocol towpath_cli_format CLI11::CLI11)
target_include_directories(towpath_cli PRIVATE ${PROJECT_SOURCE_DIR}/bus)
set_target_properties(towpath_cli PROPERTIES OUTPUT_NAME towpath)
target_compile_definitions(towpath_cli PRIVATE TOWPATH_VERSION="${PROJECT_VERSION}")
if(TOWPATH_BUILD_NATS)
  target_link_libraries(towpath_cli PRIVATE towpath::nats)
  target_compile_definitions(towpath_cli PRIVATE TOWPATH_WITH_NATS)
endif()
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
