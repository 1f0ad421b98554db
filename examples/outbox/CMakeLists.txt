towpath_program(outbox SOURCES outbox.cpp LINK towpath::towpath)
