#pragma once

#include <flatbuffers/reflection_generated.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath::cli {

/// The number `text` as a scalar of `type`: an integer extended to 64 bits, or the bits of a float
/// or a double. A fraction becomes the nearest of those. An error if it is out of range, or is a
/// whole number that would change.
[[nodiscard]] Result<std::uint64_t> exact_number(std::string_view text, reflection::BaseType type);

/// Appends the shortest JSON that reads back as exactly these bits. JSON has no numbers for NaN and
/// the infinities, so they become the strings "NaN", "Infinity" and "-Infinity".
void append_number(std::string& out, std::uint64_t bits, reflection::BaseType type);

/// Little-endian, in 1 to 8 bytes.
[[nodiscard]] std::uint64_t load_bits(ByteView bytes, bool extend_sign);
void store_bits(std::uint64_t bits, std::span<char> bytes);

/// A number that orders as the scalar with these bits does.
[[nodiscard]] std::uint64_t rank(std::uint64_t bits, reflection::BaseType type);

[[nodiscard]] bool is_signed(reflection::BaseType type);

/// As a schema file spells a scalar type.
[[nodiscard]] std::string scalar_name(reflection::BaseType type);

}  // namespace towpath::cli
