towpath_program(bench_relay SOURCES main.cpp ../bus/payloads.cpp ../bus/trial.cpp
                LINK towpath::towpath bench_support)
towpath_add_schemas(bench_relay ../bus/flight.fbs)

find_library(TOWPATH_NATS nats)
find_program(TOWPATH_NATS_SERVER nats-server PATHS /usr/sbin)
if(TOWPATH_NATS AND TOWPATH_NATS_SERVER)
  target_sources(bench_relay PRIVATE ../bus/with_nats.cpp)
  target_link_libraries(bench_relay PRIVATE ${TOWPATH_NATS})
  target_compile_definitions(bench_relay PRIVATE NATS_SERVER="${TOWPATH_NATS_SERVER}")
endif()
