towpath_program(soak_peer SOURCES peer.cpp LINK towpath::towpath)

if(TARGET sqlite_writer)
  find_package(SQLite3 REQUIRED)
  towpath_program(soak_stage SOURCES stage.cpp LINK towpath::towpath SQLite::SQLite3)
  target_compile_options(soak_stage PRIVATE -O0)
endif()
