towpath_library(recording channel_type.cpp decompress.cpp format.cpp output_file.cpp reader.cpp
                writer.cpp)
target_compile_definitions(towpath_recording PRIVATE TOWPATH_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  towpath_recording
  PUBLIC towpath::codecs
  PRIVATE fmt::fmt PkgConfig::towpath_lz4 PkgConfig::towpath_zstd PkgConfig::towpath_zlib)
