# What the libraries link. Both the build and the installed package read this file.
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(FlatBuffers CONFIG REQUIRED)
pkg_check_modules(towpath_xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(towpath_lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(towpath_zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(towpath_zmq REQUIRED IMPORTED_TARGET libzmq)

# Debian's static FlatBuffers library is not position-independent.
if(TARGET flatbuffers::flatbuffers_shared)
  set(towpath_flatbuffers flatbuffers::flatbuffers_shared)
else()
  set(towpath_flatbuffers flatbuffers::flatbuffers)
endif()

pkg_check_modules(towpath_zlib REQUIRED IMPORTED_TARGET zlib)
# Its CMake package would also ask for an HTTP server and curl.
pkg_check_modules(towpath_prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

if(TOWPATH_BUILD_NATS)
  pkg_check_modules(towpath_libnats REQUIRED IMPORTED_TARGET libnats)
elseif(NOT DEFINED TOWPATH_BUILD_NATS)
  # In the installed package, only those who link towpath::nats need it.
  pkg_check_modules(towpath_libnats QUIET IMPORTED_TARGET libnats)
endif()
