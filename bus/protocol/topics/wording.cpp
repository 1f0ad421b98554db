#include "protocol/topics/wording.hpp"

#include <fmt/format.h>

#include "protocol/wire/header_block.hpp"

namespace towpath::protocol {

std::string messages(std::uint64_t count) {
  return fmt::format("{} message{}", count, count == 1 ? "" : "s");
}

std::string in_seconds(Duration span) {
  return fmt::format("{:.1f} s", std::chrono::duration<double>{span}.count());
}

std::string name_of_message(const Batch& batch, std::uint32_t index) {
  constexpr std::size_t longest_key = 64;
  const auto key = find_header(batch.header_block(index), HeaderKind::key);
  if (!key) return fmt::format("message {}", batch.sequence(index));
  return fmt::format("message {} (key '{}')", batch.sequence(index), key->substr(0, longest_key));
}

}  // namespace towpath::protocol
