# The snippets never compile. This target checks what they stand on, and lets clang-tidy see it.
file(CONFIGURE OUTPUT context.cpp CONTENT "#include \"mistakes/context.hpp\"\n")
add_library(mistakes_context OBJECT ${CMAKE_CURRENT_BINARY_DIR}/context.cpp)
target_include_directories(mistakes_context PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(mistakes_context PRIVATE towpath::towpath)
towpath_add_schemas(mistakes_context parcel.fbs)

# Errors are the same in every kind of build.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Release")
  return()
endif()

set(folders $<TARGET_PROPERTY:mistakes_context,INCLUDE_DIRECTORIES>)
function(towpath_mistakes_test name)
  find_program(TOWPATH_MISTAKES_${name} NAMES ${ARGN})
  add_test(NAME Mistakes.AreExplainedBrieflyBy${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${TOWPATH_MISTAKES_${name}}
                   "-I$<JOIN:${folders},;-I>" COMMAND_EXPAND_LISTS)
  set_tests_properties(Mistakes.AreExplainedBrieflyBy${name}
                       PROPERTIES LABELS mistakes TIMEOUT 600 COST 50)
  if(NOT TOWPATH_MISTAKES_${name})
    set_property(TEST Mistakes.AreExplainedBrieflyBy${name} PROPERTY DISABLED ON)
  endif()
endfunction()
towpath_mistakes_test(Gcc g++-12 g++)
towpath_mistakes_test(Clang clang++-19)
