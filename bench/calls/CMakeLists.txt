towpath_program(
  bench_calls
  SOURCES main.cpp with_towpath.cpp with_zeromq.cpp ../bus/trial.cpp
  LINK towpath::towpath bench_support PkgConfig::towpath_zmq)

find_package(PkgConfig REQUIRED)
pkg_check_modules(bench_grpc QUIET IMPORTED_TARGET grpc++ protobuf)
find_program(BENCH_PROTOC protoc)
find_program(BENCH_GRPC_PLUGIN grpc_cpp_plugin)
if(NOT (bench_grpc_FOUND AND BENCH_PROTOC AND BENCH_GRPC_PLUGIN))
  message(STATUS "bench_calls leaves gRPC out; see cmake/packages/bench.txt")
  return()
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/echo.pb.cc ${generated}/echo.grpc.pb.cc
  COMMAND ${BENCH_PROTOC} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${BENCH_GRPC_PLUGIN} -I${CMAKE_CURRENT_SOURCE_DIR} echo.proto
  DEPENDS echo.proto
  VERBATIM)

# One unit, since gRPC's headers take long to compile.
add_library(bench_calls_grpc STATIC ${generated}/echo.pb.cc ${generated}/echo.grpc.pb.cc
                                    with_grpc.cpp)
set_target_properties(bench_calls_grpc PROPERTIES UNITY_BUILD ON)
target_compile_features(bench_calls_grpc PRIVATE cxx_std_20)
target_include_directories(bench_calls_grpc SYSTEM PRIVATE ${generated})
target_link_libraries(bench_calls_grpc PRIVATE PkgConfig::bench_grpc bench_support)
target_compile_definitions(bench_calls_grpc INTERFACE BENCH_HAS_GRPC)
target_link_libraries(bench_calls PRIVATE bench_calls_grpc)
