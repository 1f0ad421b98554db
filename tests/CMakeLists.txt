find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# towpath_test(<name> SOURCES <files>... LINK <targets>...) makes the program <name>_test.
function(towpath_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  towpath_program(${name}_test SOURCES ${arg_SOURCES} LINK ${arg_LINK} GTest::gtest_main)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Optimising test bodies costs far more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 LABELS ${name})
endfunction()

# These parts start no thread, so ThreadSanitizer could find nothing in them.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  set(single_threaded core docs metrics protocol schema simulation)
endif()
towpath_add_subdirectories(${CMAKE_CURRENT_SOURCE_DIR} ${single_threaded})
