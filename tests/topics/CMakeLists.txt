file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
towpath_test(topics SOURCES ${sources} LINK towpath::towpath)
