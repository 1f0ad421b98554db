towpath_test(keys SOURCES rights_test.cpp rotation_test.cpp LINK towpath::towpath towpath_test_process)
if(TOWPATH_BUILD_CLI)
  target_sources(keys_test PRIVATE command_test.cpp)
  target_compile_definitions(keys_test PRIVATE TOWPATH_COMMAND="$<TARGET_FILE:towpath_cli>")
  add_dependencies(keys_test towpath_cli)
endif()

# On the protocol's own rig, which the build for ThreadSanitizer leaves out.
if(NOT "protocol" IN_LIST single_threaded)
  towpath_test(enforcement SOURCES enforcement_test.cpp LINK towpath_protocol_rig)
endif()
