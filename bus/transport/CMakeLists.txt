# The only code that includes ZeroMQ.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
towpath_library(transport ${sources})
target_include_directories(towpath_transport PRIVATE ${PROJECT_SOURCE_DIR}/bus)
# cppzmq is headers alone, so the installed package does not need it.
find_path(TOWPATH_CPPZMQ_INCLUDE_DIR zmq_addon.hpp HINTS ${towpath_zmq_INCLUDEDIR} REQUIRED)
target_include_directories(towpath_transport SYSTEM PRIVATE ${TOWPATH_CPPZMQ_INCLUDE_DIR})
target_link_libraries(
  towpath_transport
  PUBLIC towpath::core
  PRIVATE towpath::runtime fmt::fmt PkgConfig::towpath_zmq)
