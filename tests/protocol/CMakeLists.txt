add_library(towpath_protocol_rig STATIC rig.cpp hand_peer.cpp)
target_include_directories(towpath_protocol_rig PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(towpath_protocol_rig PUBLIC towpath::protocol towpath_protocol_headers)
towpath_warnings(towpath_protocol_rig)

towpath_test(
  protocol
  SOURCES golden_test.cpp hostile_session_test.cpp hostile_topic_test.cpp
          link_test.cpp names_test.cpp pacing_test.cpp staging_test.cpp
          ${PROJECT_SOURCE_DIR}/bus/handles/topics/staging.cpp # which a shared library hides
  LINK towpath_protocol_rig towpath::store towpath::runtime)

if(TOWPATH_BUILD_FUZZERS)
  towpath_program(protocol_fuzz SOURCES protocol_fuzz.cpp LINK towpath_protocol_rig
                  -fsanitize=fuzzer)
endif()
