set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(headers)
foreach(name control stats)
  set(schema ${PROJECT_SOURCE_DIR}/schemas/${name}.fbs)
  add_custom_command(
    OUTPUT ${generated}/${name}_generated.h
    COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${schema}
    DEPENDS ${schema}
    VERBATIM)
  list(APPEND headers ${generated}/${name}_generated.h)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
towpath_library(protocol STATIC ${sources} ${headers})
target_link_libraries(towpath_protocol PUBLIC towpath::codecs towpath::runtime PRIVATE fmt::fmt)

# What the bus and the tests need in order to include the protocol's own headers.
add_library(towpath_protocol_headers INTERFACE)
target_include_directories(towpath_protocol_headers INTERFACE ${PROJECT_SOURCE_DIR}/bus)
target_include_directories(
  towpath_protocol_headers SYSTEM
  INTERFACE ${generated}
            $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>
            ${towpath_xxhash_INCLUDE_DIRS})
target_link_libraries(towpath_protocol PRIVATE $<BUILD_INTERFACE:towpath_protocol_headers>)
