if(NOT (TOWPATH_BUILD_NATS AND TOWPATH_BUILD_CLI))
  return()
endif()
find_program(TOWPATH_NATS_SERVER nats-server PATHS /usr/sbin)
if(NOT TOWPATH_NATS_SERVER)
  message(WARNING "The bridge is not tested, for want of nats-server; ./dev test fetches it")
  return()
endif()

# Also for the soak.
add_library(towpath_test_nats STATIC servers.cpp)
target_include_directories(towpath_test_nats PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(towpath_test_nats PUBLIC towpath::nats towpath_test_process PkgConfig::towpath_libnats)
target_compile_definitions(towpath_test_nats PRIVATE NATS_SERVER="${TOWPATH_NATS_SERVER}"
                           PUBLIC TOWPATH_COMMAND="$<TARGET_FILE:towpath_cli>")
towpath_warnings(towpath_test_nats)
add_dependencies(towpath_test_nats towpath_cli)

towpath_test(nats SOURCES bridge_test.cpp faults_test.cpp outlets_test.cpp LINK towpath_test_nats)
towpath_program(soak_bridge SOURCES ../soak/bridge.cpp LINK towpath_test_nats)
