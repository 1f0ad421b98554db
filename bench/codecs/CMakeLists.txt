find_package(cereal CONFIG QUIET)
find_package(Protobuf QUIET)
find_path(TOWPATH_MSGPACK_INCLUDE msgpack.hpp)
if(NOT cereal_FOUND OR NOT Protobuf_FOUND OR NOT Protobuf_PROTOC_EXECUTABLE OR NOT TOWPATH_MSGPACK_INCLUDE)
  message(STATUS "Skipping bench_codecs, which needs cereal, msgpack-cxx and protobuf")
  return()
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/record.pb.cc ${generated}/record.pb.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I ${CMAKE_CURRENT_SOURCE_DIR} record.proto
  DEPENDS record.proto
  VERBATIM)
add_library(bench_codecs_proto STATIC ${generated}/record.pb.cc)
target_include_directories(bench_codecs_proto SYSTEM PUBLIC ${generated})
target_link_libraries(bench_codecs_proto PUBLIC protobuf::libprotobuf)

towpath_program(
  bench_codecs
  SOURCES fields.cpp main.cpp peers.cpp reflected.cpp stream.cpp tables.cpp versioned.cpp
  LINK towpath::codecs bench_support bench_codecs_proto cereal::cereal)
target_include_directories(bench_codecs SYSTEM PRIVATE ${TOWPATH_MSGPACK_INCLUDE})
target_compile_definitions(bench_codecs PRIVATE MSGPACK_NO_BOOST)
# Apart, so that one side's code does not use up another's inlining budget.
set_target_properties(bench_codecs PROPERTIES UNITY_BUILD OFF)
towpath_add_schemas(bench_codecs record.fbs)
