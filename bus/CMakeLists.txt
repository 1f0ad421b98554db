towpath_add_subdirectories(${CMAKE_CURRENT_SOURCE_DIR})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS engine/*.cpp handles/*.cpp interop/relay/*.cpp)
towpath_library(towpath ${sources})
target_link_libraries(
  towpath_towpath
  PUBLIC towpath::codecs towpath::runtime towpath::io towpath::transport
         towpath::zeromq towpath::metrics
  PRIVATE towpath::store towpath::protocol fmt::fmt $<BUILD_INTERFACE:towpath_protocol_headers>)

target_sources(towpath_towpath PRIVATE interop/mcap/recorder.cpp interop/mcap/replayer.cpp)
target_link_libraries(towpath_towpath PRIVATE towpath::mcap)
