#include "protocol/topics/key_owners.hpp"

#include <algorithm>
#include <array>
#include <towpath/codecs/detail/checksum.hpp>

namespace towpath::protocol {

const SendFlow* KeyOwners::highest_bidder(std::uint64_t slot) const noexcept {
  return *std::ranges::max_element(members_, {}, [slot](const SendFlow* member) {
    std::array<std::byte, 16> bid{};
    store<std::uint64_t>(bid.data(), member->identity().first);
    store<std::uint32_t>(&bid[8], member->identity().second);
    store<std::uint32_t>(&bid[12], static_cast<std::uint32_t>(slot));
    return detail::xxh3(bid);
  });
}

}  // namespace towpath::protocol
