towpath_test(schema SOURCES changes_test.cpp untrusted_test.cpp
             LINK towpath::codecs ${towpath_flatbuffers})
