towpath_program(python_test_peer SOURCES peer.cpp LINK towpath::towpath)
target_compile_options(python_test_peer PRIVATE -O0)

set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1
                TOWPATH_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(GLOB suites CONFIGURE_DEPENDS test_*.py)
if(NOT TOWPATH_BUILD_EXAMPLES)
  list(FILTER suites EXCLUDE REGEX test_example.py$)
endif()
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  add_test(NAME Python.${name} COMMAND ${Python_EXECUTABLE} -m pytest -q ${suite})
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300
                                                 LABELS python)
endforeach()
