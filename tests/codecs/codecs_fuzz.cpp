// The first three bytes choose what the rest is fed to.
#include <cstdlib>
#include <iostream>

#include "plain_towpath.hpp"
#include "route_towpath.hpp"
#include "stacks.hpp"

namespace {

namespace tc = towpath::codecs;

void require(const std::string& fault) {
  if (fault.empty()) return;
  std::cerr << fault << '\n';
  std::abort();
}

/// Mutation alone would rarely get past a checksum or a compressed frame, so the input is also put
/// inside sound wrappers, and as a patch over a sound value.
void fuzz_stack(unsigned mode, unsigned choice, towpath::ByteView input) {
  const auto codec = stacks::stack(choice);
  towpath::Bytes bytes{input.begin(), input.end()};
  if (mode == 1) {
    constexpr unsigned checksummed_zstd_lz4 = 4 + 6 * (5 + 6 * 3);
    bytes = towpath::encode(tc::checksummed(tc::zstd(tc::lz4(tc::bytes))), input).value();
    return require(disagreement(stacks::stack(checksummed_zstd_lz4), bytes, 1 + choice % 64));
  }
  if (mode == 2) {
    std::mt19937 random{choice};
    bytes = encode(codec, stacks::random_value(random)).value();
    for (std::size_t at = 0; at < std::min(input.size(), bytes.size()); ++at)
      bytes[at] ^= input[at];
  }
  require(disagreement(codec, bytes, 1 + input.size() % 7));
}

template <typename T>
void fuzz_table(towpath::ByteView input) {
  constexpr towpath::DecodeLimits limits{.max_tables = 1000};
  const auto flat = towpath::make_flat<T>(input, limits);
  if (!flat) return;
  const std::unique_ptr<typename T::NativeTableType> every_field_read{(*flat)->UnPack()};
  const towpath::Bytes prefixed = towpath::encode(tc::flatbuffer<T>, *flat).value();
  if (const auto again = towpath::decode(tc::flatbuffer<T>, prefixed, limits)) {
    const auto enclosed = tc::framed(tc::flatbuffer<T>);
    (void)towpath::decode(enclosed, towpath::encode(enclosed, *again).value(), limits);
  }
}

void fuzz_shapes(std::size_t split, towpath::ByteView input) {
  const std::string_view text = towpath::as_text(input);
  const towpath::WireType left{.shape = "versioned(" + std::string{text.substr(0, split)}};
  const towpath::WireType right{.shape = "versioned(" +
                                         std::string{text.substr(std::min(split, text.size()))}};
  if (check_readable(left, right).code() != check_readable(right, left).code()) {
    require("shapes agree one way only");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 3) return 0;
  const unsigned mode = data[0] % 6U;
  const unsigned choice = data[1] + 256U * data[2];
  const towpath::ByteView input = std::as_bytes(std::span{data, size}).subspan(3);
  if (mode < 3) fuzz_stack(mode, choice, input);
  if (mode == 3) fuzz_table<sample::Route>(input);
  if (mode == 4) fuzz_table<sample::Node>(input);
  if (mode == 5) fuzz_shapes(data[1], input);
  return 0;
}
