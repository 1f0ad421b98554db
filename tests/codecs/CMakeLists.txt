towpath_test(
  codecs
  SOURCES dynamic_test.cpp
          fields_test.cpp
          flatbuffer_test.cpp
          frames_test.cpp
          interop_test.cpp
          message_test.cpp
          property_test.cpp
          reflection_test.cpp
          stacks.cpp
          stream_test.cpp
          values_test.cpp
  LINK towpath::codecs)
towpath_add_schemas(codecs_test schemas/route.fbs)
towpath_add_schemas(codecs_test schemas/plain.fbs schemas/route.fbs)

# The first python3 on the path may be one that does not see the system's packages.
function(towpath_has_flatbuffers result python)
  execute_process(COMMAND ${python} -c "import flatbuffers" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(TOWPATH_FLATBUFFERS_PYTHON python3 VALIDATOR towpath_has_flatbuffers)
target_compile_definitions(codecs_test PRIVATE TOWPATH_PYTHON="${TOWPATH_FLATBUFFERS_PYTHON}"
                                               TOWPATH_CODEC_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")

if(TOWPATH_BUILD_FUZZERS)
  towpath_program(codecs_fuzz SOURCES codecs_fuzz.cpp stacks.cpp LINK towpath::codecs)
  target_link_options(codecs_fuzz PRIVATE -fsanitize=fuzzer)
  towpath_add_schemas(codecs_fuzz schemas/plain.fbs schemas/route.fbs)
endif()
