towpath_program(shm_peer SOURCES peer.cpp LINK towpath::towpath towpath::transport)
target_include_directories(shm_peer PRIVATE ${PROJECT_SOURCE_DIR}/bus)

towpath_test(
  shm
  SOURCES bus_test.cpp memory_test.cpp records_test.cpp
  LINK towpath::towpath towpath::transport towpath::protocol towpath_protocol_headers
       towpath_test_process towpath_test_relay)
target_include_directories(shm_test PRIVATE ${PROJECT_SOURCE_DIR}/bus)
target_compile_definitions(shm_test PRIVATE SHM_PEER="$<TARGET_FILE:shm_peer>")
add_dependencies(shm_test shm_peer)

if(TOWPATH_BUILD_FUZZERS)
  towpath_program(ring_fuzz SOURCES ring_fuzz.cpp LINK towpath::transport -fsanitize=fuzzer)
  target_include_directories(ring_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/bus)
endif()
