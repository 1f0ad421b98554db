# Run at build time by towpath_add_schemas: writes x_generated.h and x_towpath.hpp to OUTPUT for the
# first of SCHEMAS. The others are those it includes.
cmake_minimum_required(VERSION 3.25)

list(GET SCHEMAS 0 schema)
cmake_path(GET schema STEM LAST_ONLY stem)
list(TRANSFORM IMPORT_DIRS PREPEND "-I;" OUTPUT_VARIABLE imports)
foreach(mode "--cpp;--gen-object-api;--gen-name-strings" "--binary;--schema;--bfbs-builtins")
  execute_process(COMMAND "${FLATC}" ${mode} ${imports} -o "${OUTPUT}" "${schema}"
                          COMMAND_ERROR_IS_FATAL ANY)
endforeach()

# A buffer must be aligned for its widest scalar, or for any force_align that it can contain.
set(alignment 8)
set(includes "")
set(has_ulong FALSE)
foreach(each IN LISTS SCHEMAS)
  file(READ "${each}" text)
  string(REGEX MATCHALL "force_align[\"' \t\r\n]*:[\"' \t\r\n]*(0[xX][0-9]+|[0-9]+)" attributes
               "${text}")
  foreach(attribute IN LISTS attributes)
    string(REGEX MATCH "[0-9xX]+$" wanted "${attribute}")
    math(EXPR wanted "${wanted}")
    if(wanted GREATER alignment AND wanted MATCHES "^(16|32|64|128|256)$")
      set(alignment ${wanted})
    endif()
  endforeach()
  if(text MATCHES "ulong|uint64")
    set(has_ulong TRUE)
  endif()
  if(NOT each STREQUAL schema)
    cmake_path(GET each STEM LAST_ONLY included)
    string(APPEND includes "#include \"${included}_towpath.hpp\"\n")
  endif()
endforeach()

file(READ "${OUTPUT}/${stem}.bfbs" hex HEX)

# Appends the list that large_defaults.hpp describes. Only flatc's code has the true values.
if(has_ulong)
  # One header for each file, since --gen-all aborts on some nested buffers.
  set(scratch "${OUTPUT}/${ID}")
  execute_process(COMMAND "${FLATC}" --cpp --gen-name-strings --no-warnings ${imports} -o
                          "${scratch}" ${SCHEMAS} COMMAND_ERROR_IS_FATAL ANY)
  set(code "")
  foreach(each IN LISTS SCHEMAS)
    cmake_path(GET each STEM LAST_ONLY name)
    file(READ "${scratch}/${name}_generated.h" part)
    string(APPEND code "${part}")
  endforeach()
  file(REMOVE_RECURSE "${scratch}")
  set(name_mark "GetFullyQualifiedName\\(\\) {[\r\n ]*return \"([^\"]+)")
  set(offset_mark "    (VT_[A-Za-z0-9_]+) = ([0-9]+)")
  set(default_mark "GetField<uint64_t>\\((VT_[A-Za-z0-9_]+), ([0-9]+)")
  string(REGEX MATCHALL "${name_mark}|${offset_mark}|${default_mark}" marks "${code}")
  set(defaults "towpath.defaults\n")
  foreach(mark IN LISTS marks)
    if(mark MATCHES "${name_mark}")
      set(table "${CMAKE_MATCH_1}")
    elseif(mark MATCHES "${offset_mark}")
      set(offset_of_${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
    elseif(mark MATCHES "${default_mark}" AND CMAKE_MATCH_2 VERSION_GREATER 9223372036854775807)
      string(APPEND defaults "${table} ${offset_of_${CMAKE_MATCH_1}} ${CMAKE_MATCH_2}\n")
    endif()
  endforeach()
  string(HEX "${defaults}" defaults)
  string(APPEND hex "00${defaults}")
endif()

string(LENGTH "${hex}" digits)
math(EXPR size "${digits} / 2")
string(REPEAT "." 48 line)
string(REGEX REPLACE "(${line})" "\\1\"\n    \"" hex "${hex}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "\\\\x\\1" literal "${hex}")

# Sets `root` to the root table in flatc's `code`, and `root_identifier` to its identifier, if any.
function(find_root code)
  string(REGEX MATCH "VerifyBuffer<([A-Za-z0-9_:]+)>" found "${code}")
  set(root "::${CMAKE_MATCH_1}" PARENT_SCOPE)
  string(REGEX MATCH "\ninline const char \\*[A-Za-z0-9_]+Identifier\\(\\) {[\r\n ]*return (\"[^\n]*\")"
               found "${code}")
  set(root_identifier "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

# One of INCLUDERS may name a table of this file as its root. Where two disagree, neither counts.
list(TRANSFORM INCLUDER_DIRS PREPEND "-I;" OUTPUT_VARIABLE includer_imports)
list(REMOVE_ITEM INCLUDERS ${SCHEMAS})
foreach(each IN LISTS INCLUDERS)
  set(scratch "${OUTPUT}/${ID}")
  execute_process(COMMAND "${FLATC}" --cpp --no-warnings ${includer_imports} -o "${scratch}" "${each}"
                          COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET each STEM LAST_ONLY name)
  file(READ "${scratch}/${name}_generated.h" code)
  file(REMOVE_RECURSE "${scratch}")
  find_root("${code}")
  if(root_identifier STREQUAL "")
    continue()
  elseif(DEFINED "offered_to${root}" AND NOT "${offered_to${root}}" STREQUAL root_identifier)
    set(root_identifier nullptr)
  endif()
  set("offered_to${root}" "${root_identifier}")
endforeach()

# Tables are taken from flatc's own output, which has their names as C++ spells them.
file(READ "${OUTPUT}/${stem}_generated.h" code)
find_root("${code}")
string(REGEX MATCHALL
             "\nnamespace [A-Za-z0-9_]+ {|\n}  // namespace|\nstruct [A-Za-z0-9_]+ FLATBUFFERS_FINAL_CLASS : private"
             marks "${code}")
set(scope "")
set(tables "")
foreach(mark IN LISTS marks)
  if(mark MATCHES "^\nnamespace ([A-Za-z0-9_]+)")
    string(APPEND scope "::${CMAKE_MATCH_1}")
  elseif(mark MATCHES "^\nstruct ([A-Za-z0-9_]+)")
    set(table "${scope}::${CMAKE_MATCH_1}")
    set(identifier nullptr)
    set(required nullptr)
    if(NOT root_identifier STREQUAL "" AND table STREQUAL root)
      set(identifier "${root_identifier}")
      set(required identifier)
    elseif(DEFINED "offered_to${table}")
      set(identifier "${offered_to${table}}")
    endif()
    string(APPEND tables "
template <>
struct TableInfo<${table}> {
  static constexpr const char* identifier = ${identifier};
  static constexpr const char* required_identifier = ${required};
  static constexpr std::size_t alignment = ${alignment};
  static constexpr std::string_view schema{schema_of_${ID}, ${size}};
};
")
  else()
    string(REGEX REPLACE "::[A-Za-z0-9_]+$" "" scope "${scope}")
  endif()
endforeach()

file(WRITE "${OUTPUT}/${stem}_towpath.hpp" "// Generated by towpath_add_schemas. Edit the schema, not this file.
#pragma once

#include <towpath/core/result.hpp>  // first, for what it does about X11
#include <towpath/codecs/flatbuffer.hpp>

#include \"${stem}_generated.h\"
${includes}
namespace towpath::detail {

inline constexpr char schema_of_${ID}[] =
    \"${literal}\";
${tables}
}  // namespace towpath::detail
")
