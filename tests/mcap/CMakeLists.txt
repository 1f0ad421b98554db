towpath_test(mcap SOURCES file_test.cpp recording_test.cpp
             LINK towpath::towpath towpath::mcap towpath_test_process ${towpath_flatbuffers})
target_include_directories(mcap_test PRIVATE ${PROJECT_SOURCE_DIR}/bus/interop)
target_compile_definitions(mcap_test PRIVATE MCAP_TEST_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
if(TARGET towpath_cli)
  target_sources(mcap_test PRIVATE command_test.cpp)
  target_compile_definitions(mcap_test PRIVATE TOWPATH_COMMAND="$<TARGET_FILE:towpath_cli>")
  add_dependencies(mcap_test towpath_cli)
endif()

if(TOWPATH_BUILD_FUZZERS)
  towpath_program(mcap_fuzz SOURCES mcap_fuzz.cpp LINK towpath::mcap -fsanitize=fuzzer)
  target_include_directories(mcap_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/bus/interop)
endif()
