# A publisher's log on disk. The only code that knows the format of those files.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
towpath_library(store STATIC ${sources})
target_link_libraries(
  towpath_store
  PUBLIC towpath::codecs
  PRIVATE towpath::protocol fmt::fmt $<BUILD_INTERFACE:towpath_protocol_headers>)
