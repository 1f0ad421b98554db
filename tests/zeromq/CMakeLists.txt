set(example ${PROJECT_SOURCE_DIR}/examples/pyzmq)
towpath_test(zeromq SOURCES pyzmq_test.cpp sockets_test.cpp
             LINK towpath::zeromq towpath_test_process PkgConfig::towpath_zmq)
towpath_add_schemas(zeromq_test ${example}/reading.fbs)
target_include_directories(zeromq_test SYSTEM PRIVATE ${TOWPATH_CPPZMQ_INCLUDE_DIR})

# Debian's Python packages are for its own interpreter, whichever one comes first on PATH.
find_program(TOWPATH_PYTHON python3 HINTS /usr/bin)
target_compile_definitions(
  zeromq_test PRIVATE PYTHON="${TOWPATH_PYTHON}" PYZMQ_EXAMPLE="${example}"
                      FLATC="$<TARGET_FILE:flatbuffers::flatc>")
if(TARGET pyzmq_mean)
  add_dependencies(zeromq_test pyzmq_mean)
  target_compile_definitions(zeromq_test PRIVATE PYZMQ_MEAN="$<TARGET_FILE:pyzmq_mean>")
endif()
