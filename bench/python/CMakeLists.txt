if(NOT TOWPATH_BUILD_PYTHON)
  return()
endif()

# A program like the other benchmarks, which runs the script on this build's package.
file(GENERATE OUTPUT launcher CONTENT
"#!/bin/sh
PYTHONPATH='${PROJECT_BINARY_DIR}/python' exec '${Python_EXECUTABLE}' \\
  '${CMAKE_CURRENT_SOURCE_DIR}/compare.py' \"$@\"
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/bench_python)
add_custom_target(bench_python COMMAND ${CMAKE_COMMAND} -E copy launcher ${program}
                  BYPRODUCTS ${program})
add_dependencies(bench_python towpath_python)
