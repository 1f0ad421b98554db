find_package(RapidJSON CONFIG REQUIRED QUIET)
towpath_program(flights_producer SOURCES producer.cpp LINK towpath::towpath)
target_include_directories(flights_producer SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIRS})
