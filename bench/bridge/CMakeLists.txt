find_program(TOWPATH_NATS_SERVER nats-server PATHS /usr/sbin)
if(NOT (TOWPATH_BUILD_NATS AND TOWPATH_NATS_SERVER))
  return()
endif()
set(tests ${PROJECT_SOURCE_DIR}/tests)
towpath_program(bench_bridge SOURCES main.cpp ${tests}/nats/servers.cpp ${tests}/cli/process.cpp
                LINK towpath::nats bench_support PkgConfig::towpath_libnats)
target_include_directories(bench_bridge PRIVATE ${tests})
target_compile_definitions(bench_bridge PRIVATE NATS_SERVER="${TOWPATH_NATS_SERVER}")
