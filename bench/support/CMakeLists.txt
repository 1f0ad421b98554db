add_library(bench_support STATIC compare.cpp)
target_include_directories(bench_support PUBLIC ${PROJECT_SOURCE_DIR}/bench)
target_compile_features(bench_support PUBLIC cxx_std_20)
target_link_libraries(bench_support PUBLIC fmt::fmt)
towpath_warnings(bench_support)

find_package(PkgConfig REQUIRED)
pkg_check_modules(bench_grpc QUIET IMPORTED_TARGET grpc++ protobuf)
find_program(BENCH_PROTOC protoc)
find_program(BENCH_GRPC_PLUGIN grpc_cpp_plugin)
if(NOT (bench_grpc_FOUND AND BENCH_PROTOC AND BENCH_GRPC_PLUGIN))
  message(STATUS "The benchmarks leave gRPC out; see cmake/packages/bench.txt")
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

add_library(bench_grpc STATIC ${generated}/echo.pb.cc ${generated}/echo.grpc.pb.cc)
target_compile_features(bench_grpc PRIVATE cxx_std_20)
target_include_directories(bench_grpc SYSTEM PUBLIC ${generated})
target_link_libraries(bench_grpc PUBLIC PkgConfig::bench_grpc)
target_compile_definitions(bench_grpc INTERFACE WITH_GRPC)
