towpath_library(zeromq port.cpp receiving.cpp sending.cpp)
target_include_directories(towpath_zeromq PRIVATE ${PROJECT_SOURCE_DIR}/bus)
target_link_libraries(
  towpath_zeromq
  PUBLIC towpath::codecs towpath::runtime towpath::transport
  PRIVATE fmt::fmt)
