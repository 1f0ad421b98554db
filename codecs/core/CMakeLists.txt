# Shared by towpath::codecs and towpath::runtime, neither of which needs the other.
towpath_library(core bytes.cpp error.cpp)
