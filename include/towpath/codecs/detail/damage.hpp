#pragma once

#include <cstdint>
#include <towpath/codecs/reader.hpp>

namespace towpath::detail {

/// Says why the `size` bytes of a checksummed frame are not there. Where checksums show that the
/// length is damaged, rather than the input cut short, that is `corrupt`.
[[gnu::cold]] Status bad_checksummed_claim(Reader& in, std::uint64_t size);

}  // namespace towpath::detail
