file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
towpath_test(calls SOURCES ${sources} LINK towpath::towpath)
