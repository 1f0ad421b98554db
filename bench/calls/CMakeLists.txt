towpath_program(
  bench_calls
  SOURCES main.cpp with_towpath.cpp with_zeromq.cpp ../bus/trial.cpp
  LINK towpath::towpath bench_support PkgConfig::towpath_zmq)

if(TARGET bench_grpc)
  target_sources(bench_calls PRIVATE with_grpc.cpp)
  target_link_libraries(bench_calls PRIVATE bench_grpc)
endif()

towpath_program(bench_streams SOURCES streams.cpp LINK towpath::towpath bench_support)
