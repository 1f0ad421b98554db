towpath_program(topics_peer SOURCES peer.cpp LINK towpath::towpath)
target_include_directories(topics_peer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
towpath_add_schemas(topics_peer schemas/new/order.fbs)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
towpath_test(topics SOURCES support.cpp ${sources} LINK towpath::towpath towpath_test_process
                                                        towpath_test_relay PkgConfig::towpath_zmq)
towpath_add_schemas(topics_test schemas/old/order.fbs)
target_compile_definitions(topics_test PRIVATE PEER_PROGRAM="$<TARGET_FILE:topics_peer>")
add_dependencies(topics_test topics_peer)
