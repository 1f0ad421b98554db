add_subdirectory(core)

towpath_library(
  codecs
  checksum.cpp
  compression.cpp
  devices.cpp
  dynamic/decode.cpp
  dynamic/dynamic.cpp
  dynamic/encode.cpp
  dynamic/numbers.cpp
  frames.cpp
  memory.cpp
  places.cpp
  reader.cpp
  registry.cpp
  scratch.cpp
  streams.cpp
  tables.cpp
  testing.cpp
  types/describing.cpp
  types/difference.cpp
  types/parse.cpp
  types/type.cpp
  types/wire_type.cpp
  values.cpp
  writer.cpp)
target_link_libraries(
  towpath_codecs
  PUBLIC towpath::core
  PRIVATE fmt::fmt PkgConfig::towpath_xxhash PkgConfig::towpath_lz4 PkgConfig::towpath_zstd)

# Only some builds of xxHash can choose their vector code at run time.
include(CheckCXXSymbolExists)
block()
set(CMAKE_REQUIRED_LIBRARIES PkgConfig::towpath_xxhash)
check_cxx_symbol_exists(XXH3_64bits_withSeed_dispatch xxh_x86dispatch.h TOWPATH_XXH_DISPATCH)
endblock()
if(TOWPATH_XXH_DISPATCH)
  target_compile_definitions(towpath_codecs PRIVATE TOWPATH_XXH_DISPATCH)
endif()

add_subdirectory(schema)
