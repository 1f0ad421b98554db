# The file format alone. The recorder and the replayer need the bus, and are built with it.
towpath_library(mcap STATIC channel_type.cpp format.cpp merger.cpp outline.cpp output_file.cpp
                reader.cpp topic_names.cpp writer.cpp)
target_compile_definitions(towpath_mcap PRIVATE TOWPATH_VERSION="${PROJECT_VERSION}")
target_link_libraries(
  towpath_mcap
  PUBLIC towpath::codecs
  PRIVATE fmt::fmt PkgConfig::towpath_zlib)
