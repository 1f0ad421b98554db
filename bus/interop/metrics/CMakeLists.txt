find_package(RapidJSON CONFIG REQUIRED QUIET)

towpath_library(metrics metrics.cpp)
target_include_directories(towpath_metrics SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIRS})
target_link_libraries(towpath_metrics PUBLIC towpath::core PRIVATE PkgConfig::towpath_prometheus)
