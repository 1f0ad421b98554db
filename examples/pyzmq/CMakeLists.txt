towpath_program(pyzmq_mean SOURCES mean.cpp LINK towpath::zeromq)
towpath_add_schemas(pyzmq_mean reading.fbs)
