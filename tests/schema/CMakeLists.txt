towpath_test(schema SOURCES changes_test.cpp generated_test.cpp untrusted_test.cpp
             LINK towpath::codecs ${towpath_flatbuffers})
target_include_directories(schema_test PRIVATE ${PROJECT_SOURCE_DIR}/codecs)

# Reaches wide.fbs only past comments that are too long for CMake's regular expressions.
string(REPEAT "a line of a licence * with include \"nothing.fbs\"; [\n" 1000 long)
file(CONFIGURE OUTPUT commented.fbs CONTENT
     "/* ${long} */\n// a /* b\ninclude \"wide.fbs\";\n/* ${long} */\ntable Commented {}\n")
towpath_add_schemas(schema_test ${CMAKE_CURRENT_BINARY_DIR}/commented.fbs cargo.fbs IMPORT_DIRS .)
