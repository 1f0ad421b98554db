towpath_program(soak_peer SOURCES peer.cpp LINK towpath::towpath)
