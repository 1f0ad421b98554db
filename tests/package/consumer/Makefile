# The same programs, built with make and pkg-config. Run it in an empty folder, with -f.
here := $(dir $(lastword $(MAKEFILE_LIST)))
CXXFLAGS = -std=c++20 -I.

all: on_towpath on_codecs on_runtime

on_towpath: package = towpath
on_codecs: package = towpath-codecs
on_runtime: package = towpath-runtime
on_%: $(here)on_%.cpp barge_towpath.hpp
	$(CXX) $(CXXFLAGS) $< -o $@ $(shell pkg-config --cflags --libs $(package))

barge_towpath.hpp: $(here)barge.fbs
	cmake -DSCHEMA=$< -P $(shell pkg-config --variable=schemas_script towpath)
