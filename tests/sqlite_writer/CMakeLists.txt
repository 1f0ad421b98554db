if(TARGET sqlite_writer)
  find_package(SQLite3 REQUIRED)
  towpath_test(sqlite_writer SOURCES sqlite_writer_test.cpp LINK SQLite::SQLite3
                                     towpath_test_process towpath_test_relay)
  target_compile_definitions(sqlite_writer_test PRIVATE WRITER="$<TARGET_FILE:sqlite_writer>")
  add_dependencies(sqlite_writer_test sqlite_writer)
endif()
