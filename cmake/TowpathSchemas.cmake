# towpath_add_schemas(<target> <file.fbs>... [IMPORT_DIRS <folder>...])
#
# For each x.fbs, and each schema that it includes, generates x_towpath.hpp at build time and lets
# <target> and whatever links it include that. The header has flatc's code with the object API, and
# each table's name and binary schema. An include is looked for beside the file that names it, then
# beside the schema that was listed, then in IMPORT_DIRS.
include_guard(GLOBAL)

# Sets `result` to the names in the include statements of `schema`, which stand before all else in
# it. Comments are stepped over one by one: CMake's regular expressions overflow on a long one.
function(_towpath_include_names schema result)
  file(READ "${schema}" text)
  set(names "")
  set(keyword "")
  while(TRUE)
    set(end -1)
    if(text MATCHES "^[^A-Za-z/\"']+|^//[^\r\n]*")
      string(LENGTH "${CMAKE_MATCH_0}" end)
    elseif(text MATCHES "^/\\*")
      string(SUBSTRING "${text}" 2 -1 text)
      string(FIND "${text}" "*/" end)
      if(end GREATER_EQUAL 0)
        math(EXPR end "${end} + 2")
      endif()
    elseif(text MATCHES "^(include|native_include)[^_A-Za-z0-9]")
      set(keyword "${CMAKE_MATCH_1}")
      string(LENGTH "${keyword}" end)
    elseif(text MATCHES "^\"([^\"]+)\"|^'([^']+)'")
      string(LENGTH "${CMAKE_MATCH_0}" end)
      if(keyword STREQUAL "include")
        list(APPEND names "${CMAKE_MATCH_1}${CMAKE_MATCH_2}")
      endif()
    endif()
    if(end LESS 0)
      break()
    endif()
    string(SUBSTRING "${text}" ${end} -1 text)
  endwhile()
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# Sets `result` to the full paths of the schemas that `schema` includes itself.
function(_towpath_schema_includes schema folders result)
  _towpath_include_names("${schema}" names)
  cmake_path(GET schema PARENT_PATH beside)
  set(paths "")
  foreach(name IN LISTS names)
    set(found "")
    foreach(folder IN LISTS beside folders)
      cmake_path(ABSOLUTE_PATH name BASE_DIRECTORY "${folder}" OUTPUT_VARIABLE path)
      if(NOT found AND EXISTS "${path}")
        file(REAL_PATH "${path}" found)
      endif()
    endforeach()
    if(NOT found)
      message(FATAL_ERROR "${schema} includes \"${name}\", which is not beside it; "
                          "give its folder to towpath_add_schemas after IMPORT_DIRS")
    endif()
    list(APPEND paths "${found}")
  endforeach()
  set(${result} "${paths}" PARENT_SCOPE)
endfunction()

# Sets `result` to `schema` and all that it includes, however indirectly.
function(_towpath_schema_closure schema folders result)
  set(pending "${schema}")
  set(closure "")
  while(pending)
    list(POP_FRONT pending next)
    if(NOT next IN_LIST closure)
      list(APPEND closure "${next}")
      _towpath_schema_includes("${next}" "${folders}" includes)
      list(APPEND pending ${includes})
    endif()
  endwhile()
  set(${result} "${closure}" PARENT_SCOPE)
endfunction()

# Sets `result` to an identifier that no other schema has.
function(_towpath_schema_id schema result)
  cmake_path(GET schema STEM LAST_ONLY stem)
  string(SHA1 hash "${schema}")
  string(SUBSTRING ${hash} 0 8 hash)
  string(MAKE_C_IDENTIFIER "${stem}_${hash}" id)
  set(${result} ${id} PARENT_SCOPE)
endfunction()

# Makes `target` wait for the headers of `schema`, and see them. Each schema is generated once for
# the whole build, in a folder of its own, so that two libraries with one schema can be used together.
function(_towpath_use_schema target schema folders)
  cmake_path(GET schema STEM LAST_ONLY stem)
  _towpath_schema_id("${schema}" id)
  set(output "${CMAKE_BINARY_DIR}/generated/${id}")

  get_property(known TARGET ${target} PROPERTY _towpath_schema_${stem})
  if(known STREQUAL schema)
    return()
  elseif(known)
    message(FATAL_ERROR "${known} and ${schema} would both make ${stem}_towpath.hpp for ${target}; "
                        "rename one of them")
  endif()
  set_property(TARGET ${target} PROPERTY _towpath_schema_${stem} "${schema}")

  if(NOT TARGET towpath_schema_${id})
    _towpath_schema_closure("${schema}" "${folders}" closure)
    set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/TowpathSchemasGenerate.cmake")
    set(includers "$<TARGET_PROPERTY:towpath_schema_${id},_towpath_includers>")
    file(MAKE_DIRECTORY "${output}")
    add_custom_command(
      OUTPUT "${output}/${stem}_towpath.hpp" "${output}/${stem}_generated.h"
      COMMAND
        "${CMAKE_COMMAND}" "-DFLATC=$<TARGET_FILE:flatbuffers::flatc>" "-DSCHEMAS=${closure}"
        "-DIMPORT_DIRS=${folders}" "-DOUTPUT=${output}" "-DID=${id}"
        "-DINCLUDERS=${includers}"
        "-DINCLUDER_DIRS=$<TARGET_PROPERTY:towpath_schema_${id},_towpath_includer_dirs>" -P
        "${script}"
      DEPENDS ${closure} "${includers}" "${script}" flatbuffers::flatc
      COMMENT "Generating ${stem}_towpath.hpp"
      VERBATIM)
    add_custom_target(towpath_schema_${id} DEPENDS "${output}/${stem}_towpath.hpp")
    # An edit may add an include, which only configuring again can follow.
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${schema}")
  endif()
  add_dependencies(${target} towpath_schema_${id})
  _towpath_include_system(${target} "${output}")
endfunction()

# Tells the schemas that `schema` includes about it, if it may give one of their tables an identifier.
function(_towpath_offer_identifier schema folders)
  file(STRINGS "${schema}" mentions REGEX "file_identifier")
  if(NOT mentions)
    return()
  endif()
  _towpath_schema_closure("${schema}" "${folders}" closure)
  list(POP_FRONT closure)
  foreach(included IN LISTS closure)
    _towpath_schema_id("${included}" id)
    get_property(known TARGET towpath_schema_${id} PROPERTY _towpath_includers)
    if(NOT schema IN_LIST known)
      set_property(TARGET towpath_schema_${id} APPEND PROPERTY _towpath_includers "${schema}")
      set_property(TARGET towpath_schema_${id} APPEND PROPERTY _towpath_includer_dirs ${folders})
    endif()
  endforeach()
endfunction()

function(_towpath_include_system target folder)
  get_target_property(type ${target} TYPE)
  set(scope PUBLIC)
  if(type STREQUAL "INTERFACE_LIBRARY")
    set(scope INTERFACE)
  endif()
  target_include_directories(${target} SYSTEM ${scope} "$<BUILD_INTERFACE:${folder}>")
endfunction()

function(towpath_add_schemas target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "IMPORT_DIRS")
  if(NOT TARGET ${target} OR NOT arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "towpath_add_schemas takes a target that exists, then its .fbs files")
  endif()
  # Imported targets are seen only below the folder that found them.
  if(NOT TARGET flatbuffers::flatc)
    find_package(FlatBuffers CONFIG REQUIRED)
  endif()
  if(NOT TARGET flatbuffers::flatc)
    message(FATAL_ERROR "towpath_add_schemas needs flatc and its CMake files; "
                        "on Debian, install flatbuffers-compiler-dev")
  endif()
  foreach(library flatbuffers::flatbuffers flatbuffers::flatbuffers_shared)
    if(TARGET ${library})
      _towpath_include_system(${target}
                              "$<TARGET_PROPERTY:${library},INTERFACE_INCLUDE_DIRECTORIES>")
      break()
    endif()
  endforeach()

  set(import_dirs "")
  foreach(folder IN LISTS arg_IMPORT_DIRS)
    file(REAL_PATH "${folder}" folder)
    list(APPEND import_dirs "${folder}")
  endforeach()
  foreach(file IN LISTS arg_UNPARSED_ARGUMENTS)
    file(REAL_PATH "${file}" schema)
    if(NOT EXISTS "${schema}")
      message(FATAL_ERROR "towpath_add_schemas: there is no schema at ${schema}")
    endif()
    cmake_path(GET schema PARENT_PATH folders)
    list(APPEND folders ${import_dirs})
    _towpath_schema_closure("${schema}" "${folders}" closure)
    foreach(each IN LISTS closure)
      _towpath_use_schema(${target} "${each}" "${folders}")
    endforeach()
    foreach(each IN LISTS closure)
      _towpath_offer_identifier("${each}" "${folders}")
    endforeach()
  endforeach()
endfunction()
