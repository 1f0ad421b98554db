// A ring's reader against any contents, which one input in sixteen changes from another thread.
#include "scribbler.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const bool races = size > 0 && data[size - 1] % 16 == 0;
  towpath::test::read_scribbled_ring(std::as_bytes(std::span{data, size}), races);
  return 0;
}
