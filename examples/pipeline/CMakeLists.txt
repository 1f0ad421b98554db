towpath_program(pipeline SOURCES pipeline.cpp LINK towpath::towpath)
