#pragma once

// A value that uses every kind of codec, and stacks of wrappers around it, for the property tests
// and the fuzzer.

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <towpath/codecs.hpp>
#include <tuple>
#include <variant>
#include <vector>

namespace stacks {

enum class Colour : std::uint8_t { red, green, blue };

struct Everything {
  std::int64_t number = 0;
  Colour colour = Colour::red;
  std::chrono::seconds age{};
  std::tuple<bool, std::string, std::vector<std::uint16_t>> plain;
  std::map<std::string, std::optional<towpath::Bytes>> entries;
  std::variant<std::monostate, std::array<bool, 2>, std::string> choice;
  towpath::Controlled<std::vector<std::string>> texts;
  bool operator==(const Everything&) const = default;
};

/// Up to four wrappers, chosen by the digits of `choice` in base 6.
towpath::AnyCodec<Everything> stack(unsigned choice);
inline constexpr unsigned stack_choices = 6 * 6 * 6 * 6;

Everything random_value(std::mt19937& random);

/// Decodes `bytes` as a buffer, a stream and pushed pieces. Says how they disagree, or how the
/// value fails to survive being encoded again; empty if all is well.
std::string disagreement(const towpath::AnyCodec<Everything>& codec, towpath::ByteView bytes,
                         std::size_t piece);

}  // namespace stacks
