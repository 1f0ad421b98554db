# The only code that includes ZeroMQ.
towpath_library(
  transport
  address.cpp binding.cpp certificate.cpp connections.cpp context.cpp dealer.cpp dialler.cpp doorbell.cpp
  gatekeeper.cpp inproc.cpp keys.cpp listener.cpp listener_hang_ups.cpp lookup.cpp loop.cpp monitor.cpp
  packets.cpp plain_socket.cpp plain_wire.cpp policy.cpp
  poller.cpp replicas.cpp resolve.cpp resources.cpp socket.cpp transport.cpp warm_heap.cpp)
target_include_directories(towpath_transport PRIVATE ${PROJECT_SOURCE_DIR}/bus)
# cppzmq is headers alone, so the installed package does not need it.
find_path(TOWPATH_CPPZMQ_INCLUDE_DIR zmq_addon.hpp HINTS ${towpath_zmq_INCLUDEDIR} REQUIRED)
target_include_directories(towpath_transport SYSTEM PRIVATE ${TOWPATH_CPPZMQ_INCLUDE_DIR})
target_link_libraries(
  towpath_transport
  PUBLIC towpath::core
  PRIVATE towpath::runtime fmt::fmt PkgConfig::towpath_zmq)
