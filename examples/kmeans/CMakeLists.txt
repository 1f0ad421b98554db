find_package(ZLIB REQUIRED)
towpath_program(kmeans SOURCES main.cpp clusters.cpp images.cpp LINK towpath::towpath ZLIB::ZLIB)
