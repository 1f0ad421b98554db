#include <towpath/codecs/detail/checksum.hpp>

// The dispatch header renames the functions to ones that use the widest vectors this CPU has.
#ifdef TOWPATH_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

namespace towpath::detail {
namespace {

std::uint64_t hash_of(ByteView bytes, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

// The dispatcher picks its code at the first long input, with no lock: let that be before main.
constexpr std::byte long_input[256]{};
[[maybe_unused]] const std::uint64_t first_hash = hash_of(long_input, 0);

}  // namespace

std::uint64_t xxh3(ByteView bytes, std::uint64_t seed) noexcept { return hash_of(bytes, seed); }

}  // namespace towpath::detail
