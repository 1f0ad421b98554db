find_package(TBB CONFIG QUIET)
find_path(TOWPATH_MOODYCAMEL_DIR blockingconcurrentqueue.h PATH_SUFFIXES concurrentqueue
                                                                         concurrentqueue/moodycamel)
find_program(TOWPATH_GO go)
if(NOT TBB_FOUND OR NOT TOWPATH_MOODYCAMEL_DIR OR NOT TOWPATH_GO)
  message(STATUS "bench_runtime is left out: it needs Go, oneTBB and moodycamel's concurrentqueue")
  return()
endif()

set(go_peer ${CMAKE_CURRENT_BINARY_DIR}/go_channels)
add_custom_command(
  OUTPUT ${go_peer}
  COMMAND ${CMAKE_COMMAND} -E env GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache ${TOWPATH_GO} build
          -o ${go_peer} ${CMAKE_CURRENT_SOURCE_DIR}/channels.go
  DEPENDS channels.go
  VERBATIM)

towpath_program(
  bench_runtime
  SOURCES channels.cpp main.cpp pools.cpp ${go_peer}
  LINK towpath::runtime bench_support TBB::tbb)
target_include_directories(bench_runtime SYSTEM PRIVATE ${TOWPATH_MOODYCAMEL_DIR})
target_compile_definitions(bench_runtime PRIVATE GO_PEER="${go_peer}")
