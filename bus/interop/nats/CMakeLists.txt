# The JetStream bridge. It stands on the bus, and nothing in the bus links it.
if(NOT TOWPATH_BUILD_NATS)
  return()
endif()

towpath_library(nats connection.cpp envelope.cpp from_nats.cpp outages.cpp outlets.cpp stream.cpp
                to_nats.cpp)
target_link_libraries(
  towpath_nats
  PUBLIC towpath::towpath
  PRIVATE towpath::protocol fmt::fmt PkgConfig::towpath_libnats PkgConfig::towpath_xxhash
          $<BUILD_INTERFACE:towpath_protocol_headers>)
