file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
file(GLOB models CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM models ${tests})

# Apart from the tests, which are never optimised, so that a release build runs many seeds.
add_library(towpath_simulation STATIC ${models})
target_include_directories(towpath_simulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(towpath_simulation PUBLIC towpath::store towpath::protocol towpath_protocol_headers fmt::fmt)
towpath_warnings(towpath_simulation)

towpath_test(simulation SOURCES ${tests} LINK towpath_simulation)
