towpath_test(io SOURCES async_stream_test.cpp LINK towpath::io)
