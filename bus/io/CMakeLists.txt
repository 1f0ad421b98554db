towpath_library(io strand.cpp watcher.cpp write_queue.cpp)
target_link_libraries(
  towpath_io
  PUBLIC towpath::codecs towpath::runtime
  PRIVATE fmt::fmt)
