file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
if(NOT TARGET kmeans)
  list(FILTER sources EXCLUDE REGEX kmeans_test)
endif()
towpath_test(calls SOURCES ${sources} LINK towpath::towpath towpath::protocol
                                           towpath_protocol_headers towpath_test_process
                                           towpath_test_relay fmt::fmt)
towpath_add_schemas(calls_test lock.fbs)
if(TARGET kmeans)
  target_compile_definitions(calls_test PRIVATE KMEANS_PROGRAM="$<TARGET_FILE:kmeans>")
  add_dependencies(calls_test kmeans)
endif()
