towpath_test(codecs SOURCES message_test.cpp LINK towpath::codecs)
towpath_add_schemas(codecs_test schemas/route.fbs)
towpath_add_schemas(codecs_test schemas/plain.fbs schemas/route.fbs)
