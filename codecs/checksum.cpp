#include <towpath/codecs/detail/checksum.hpp>

// The dispatch header has functions that use the widest vectors this CPU has.
#ifdef TOWPATH_XXH_DISPATCH
#define XXH_DISPATCH_DISABLE_REPLACE
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

namespace towpath::detail {
namespace {

std::uint64_t hash_of(ByteView bytes, std::uint64_t seed) noexcept {
#ifdef TOWPATH_XXH_DISPATCH
  constexpr std::size_t longest_without_vectors = 240;
  if (bytes.size() > longest_without_vectors) {
    return XXH3_64bits_withSeed_dispatch(bytes.data(), bytes.size(), seed);
  }
#endif
  return seed == 0 ? XXH3_64bits(bytes.data(), bytes.size())
                   : XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// The dispatcher picks its code at the first long input, with no lock: let that be before main.
constexpr std::byte long_input[256]{};
[[maybe_unused]] const std::uint64_t first_hash = hash_of(long_input, 0);

}  // namespace

std::uint64_t xxh3(ByteView bytes, std::uint64_t seed) noexcept { return hash_of(bytes, seed); }

}  // namespace towpath::detail
