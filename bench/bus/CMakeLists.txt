towpath_program(
  bench_bus
  SOURCES main.cpp payloads.cpp trial.cpp with_towpath.cpp with_zeromq.cpp with_tcp.cpp
  LINK towpath::towpath bench_support PkgConfig::towpath_zmq)
towpath_add_schemas(bench_bus flight.fbs)

find_library(TOWPATH_NNG nng)
if(TOWPATH_NNG)
  target_sources(bench_bus PRIVATE with_nng.cpp)
  target_link_libraries(bench_bus PRIVATE ${TOWPATH_NNG})
  target_compile_definitions(bench_bus PRIVATE WITH_NNG)
endif()
find_library(TOWPATH_NATS nats)
find_program(TOWPATH_NATS_SERVER nats-server PATHS /usr/sbin)
if(TOWPATH_NATS AND TOWPATH_NATS_SERVER)
  target_sources(bench_bus PRIVATE with_nats.cpp)
  target_link_libraries(bench_bus PRIVATE ${TOWPATH_NATS})
  target_compile_definitions(bench_bus PRIVATE NATS_SERVER="${TOWPATH_NATS_SERVER}")
endif()
if(TARGET bench_grpc)
  target_sources(bench_bus PRIVATE with_grpc.cpp)
  target_link_libraries(bench_bus PRIVATE bench_grpc)
endif()

towpath_program(bench_allocations SOURCES allocations.cpp payloads.cpp trial.cpp
                LINK towpath::towpath bench_support)
towpath_add_schemas(bench_allocations flight.fbs)

towpath_program(bench_scale SOURCES scale.cpp trial.cpp LINK towpath::towpath bench_support)
