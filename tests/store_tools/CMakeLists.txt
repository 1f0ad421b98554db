towpath_program(store_peer SOURCES peer.cpp LINK towpath::towpath)
target_compile_options(store_peer PRIVATE -O0)
set(kept_store KEPT_STORE="${CMAKE_CURRENT_SOURCE_DIR}/version1")
set(format towpath::store towpath::protocol towpath_protocol_headers)

if(TOWPATH_BUILD_CLI)
  towpath_test(store_tools SOURCES command_test.cpp damage_test.cpp faults_test.cpp folder_test.cpp
               LINK towpath::towpath ${format} towpath_test_process)
  target_compile_definitions(
    store_tools_test PRIVATE ${kept_store} STORE_PEER="$<TARGET_FILE:store_peer>"
                             TOWPATH_COMMAND="$<TARGET_FILE:towpath_cli>")
  add_dependencies(store_tools_test store_peer towpath_cli)
  if(TARGET outbox)
    target_compile_definitions(store_tools_test PRIVATE OUTBOX="$<TARGET_FILE:outbox>")
    add_dependencies(store_tools_test outbox)
  endif()
endif()

if(TOWPATH_BUILD_FUZZERS)
  towpath_program(store_fuzz SOURCES store_fuzz.cpp LINK ${format} -fsanitize=fuzzer)
  target_compile_definitions(store_fuzz PRIVATE ${kept_store})
endif()
