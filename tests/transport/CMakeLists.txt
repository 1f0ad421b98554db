towpath_test(
  transport
  SOURCES address_test.cpp dial_test.cpp keys_test.cpp limits_test.cpp link_test.cpp
          process_test.cpp security_test.cpp stranger_test.cpp support.cpp
  LINK towpath::transport PkgConfig::towpath_zmq)
target_include_directories(transport_test PRIVATE ${PROJECT_SOURCE_DIR}/bus)
target_include_directories(transport_test SYSTEM PRIVATE ${TOWPATH_CPPZMQ_INCLUDE_DIR})
