# Also for the tests of recordings and metrics, which run those formats' own tools.
add_library(towpath_test_process STATIC process.cpp)
target_link_libraries(towpath_test_process PUBLIC towpath::core Threads::Threads)
towpath_warnings(towpath_test_process)

if(NOT TOWPATH_BUILD_CLI)
  return()
endif()

towpath_test(cli SOURCES call_test.cpp delivery_test.cpp json_test.cpp struct_json_test.cpp structs_test.cpp
                         topics_test.cpp verbs_test.cpp
             LINK towpath::towpath towpath_cli_format towpath_test_process util)
target_compile_definitions(cli_test PRIVATE TOWPATH_COMMAND="$<TARGET_FILE:towpath_cli>")
add_dependencies(cli_test towpath_cli)

if(TOWPATH_BUILD_FUZZERS)
  towpath_program(cli_fuzz SOURCES cli_fuzz.cpp LINK towpath_cli_format -fsanitize=fuzzer)
  target_include_directories(cli_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  towpath_program(types_fuzz SOURCES types_fuzz.cpp LINK towpath_cli_format -fsanitize=fuzzer)
  target_include_directories(types_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
endif()
