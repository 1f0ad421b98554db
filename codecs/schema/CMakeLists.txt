# Reflection's generated header is enough here, so the library needs no libflatbuffers.
target_sources(towpath_codecs PRIVATE check.cpp large_defaults.cpp model.cpp reroot.cpp verified.cpp
                                      wide_structs.cpp)
target_include_directories(
  towpath_codecs SYSTEM
  PRIVATE $<TARGET_PROPERTY:${towpath_flatbuffers},INTERFACE_INCLUDE_DIRECTORIES>)
