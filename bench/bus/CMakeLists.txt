towpath_program(
  bench_bus
  SOURCES main.cpp payloads.cpp trial.cpp with_towpath.cpp with_zeromq.cpp with_tcp.cpp
  LINK towpath::towpath bench_support PkgConfig::towpath_zmq)
towpath_add_schemas(bench_bus flight.fbs)

towpath_program(bench_scale SOURCES scale.cpp trial.cpp LINK towpath::towpath bench_support)
