file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
towpath_test(store SOURCES ${tests} LINK towpath::towpath)
