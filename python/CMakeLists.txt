# `pip install` may be given this folder, which then builds the project above it.
if(NOT TARGET towpath::towpath)
  cmake_minimum_required(VERSION 3.25)
  project(towpath_python LANGUAGES CXX)
  add_subdirectory(.. towpath)
  return()
endif()

# Debian's Python packages are for its own interpreter, whichever one comes first on PATH.
find_program(Python_EXECUTABLE python3 HINTS /usr/bin)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 2.10 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
Python_add_library(towpath_python MODULE WITH_SOABI ${sources})
set(package ${CMAKE_CURRENT_BINARY_DIR}/towpath)
# One unit, since most of the time goes on pybind11's headers.
set_target_properties(
  towpath_python
  PROPERTIES OUTPUT_NAME _native
             LIBRARY_OUTPUT_DIRECTORY ${package}
             CXX_VISIBILITY_PRESET hidden
             INSTALL_RPATH_USE_LINK_PATH ON
             UNITY_BUILD ON
             UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(towpath_python PRIVATE towpath::towpath towpath_cli_format pybind11::headers)
target_link_options(towpath_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
target_compile_definitions(towpath_python PRIVATE TOWPATH_VERSION="${PROJECT_VERSION}")
towpath_warnings(towpath_python)

# With this build folder on PYTHONPATH, the package runs from its sources.
file(GLOB modules CONFIGURE_DEPENDS towpath/*.py towpath/*.pyi towpath/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

# For the wheel alone.
install(TARGETS towpath_python DESTINATION towpath COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${modules} DESTINATION towpath COMPONENT python EXCLUDE_FROM_ALL)
# Code from these packages' headers is compiled in, and their licences ask for a notice beside it.
foreach(name cppzmq-dev libflatbuffers-dev libfmt-dev pybind11-dev rapidjson-dev)
  install(FILES /usr/share/doc/${name}/copyright DESTINATION towpath/third-party
          RENAME ${name}.copyright COMPONENT python EXCLUDE_FROM_ALL OPTIONAL)
endforeach()

if(TOWPATH_BUILD_TESTS)
  add_subdirectory(tests)
endif()
