towpath_test(core SOURCES core_test.cpp LINK towpath::core)
