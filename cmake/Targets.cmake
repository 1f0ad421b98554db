# How Towpath's own targets are declared. Nothing here reaches a user's targets.

function(towpath_warnings target)
  target_compile_options(
    ${target} PRIVATE -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${TOWPATH_WERROR}>:-Werror>
                      "$<$<CXX_COMPILER_ID:Clang>:-Wthread-safety;-Wthread-safety-beta>")
endfunction()

# towpath_library(<name> [STATIC] <sources>...) makes the exported target towpath::<name>. A private
# layer is STATIC, so that a shared library takes it in and can hide it.
function(towpath_library name)
  set(target towpath_${name})
  add_library(${target} ${ARGN})
  add_library(towpath::${name} ALIAS ${target})
  set_target_properties(
    ${target}
    PROPERTIES EXPORT_NAME ${name}
               POSITION_INDEPENDENT_CODE ON
               DEFINE_SYMBOL ""
               VERSION ${PROJECT_VERSION}
               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                              $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  towpath_warnings(${target})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "SHARED_LIBRARY")
    set(script ${PROJECT_SOURCE_DIR}/cmake/private_symbols.map)
    target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
    set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${script})
  endif()
  if(name STREQUAL "towpath")
    set_property(TARGET ${target} PROPERTY OUTPUT_NAME towpath)
  endif()
  if(TOWPATH_INSTALL)
    # Shared libraries find each other wherever the prefix is moved.
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${target} EXPORT towpathTargets)
  endif()
endfunction()

# Programs built for ThreadSanitizer find their suppressions however they are started.
if(PROJECT_IS_TOP_LEVEL AND CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  file(CONFIGURE OUTPUT generated/tsan_options.cpp CONTENT [[
extern "C" const char* __tsan_default_options() {
  return "suppressions='@PROJECT_SOURCE_DIR@/tests/tsan.supp'";
}
]] @ONLY)
  add_library(towpath_tsan_options OBJECT ${PROJECT_BINARY_DIR}/generated/tsan_options.cpp)
endif()

# towpath_program(<name> SOURCES <files>... LINK <targets>...)
function(towpath_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK} $<TARGET_NAME_IF_EXISTS:towpath_tsan_options>)
  towpath_warnings(${name})
endfunction()

# Adds each folder under `parent` that has a CMakeLists.txt, except those named after it.
function(towpath_add_subdirectories parent)
  file(GLOB lists CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    if(NOT name IN_LIST ARGN)
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()
