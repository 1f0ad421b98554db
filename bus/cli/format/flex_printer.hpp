#pragma once

#include <flatbuffers/flexbuffers.h>

#include <bit>
#include <string>

#include "json_value.hpp"
#include "number.hpp"
#include "text.hpp"

namespace towpath::cli {

/// Appends a FlexBuffer as JSON, checking every read. The library's own printer trusts its input,
/// and keeps only 12 decimals.
class FlexPrinter {
 public:
  /// `out` may grow to `limit` bytes.
  FlexPrinter(std::string& out, ByteView buffer, std::size_t limit)
      : out_{out}, buffer_{buffer}, limit_{limit} {}

  /// `depth` is that of the JSON around it.
  Status print(std::size_t depth) {
    try {
      if (buffer_.empty()) {
        out_ += "null";
        return {};
      }
      // The root comes last: its value, its type and the value's width.
      const std::size_t width = load(buffer_.size() - 1, 1);
      print_packed(buffer_.size() - 2 - width, width, buffer_.size() - 2, depth);
      return {};
    } catch (const Exception& failure) {
      return failure.error();
    }
  }

 private:
  /// `width` is that of the place `at`, and `inner_width` that of whatever it leads to.
  struct Value {
    std::size_t at;
    std::size_t width;
    unsigned type;
    std::size_t inner_width = 1;
  };

  static void require(bool holds) {
    if (!holds) throw Exception{Errc::corrupt, "a FlexBuffer is damaged"};
  }

  /// A position before the buffer's start has wrapped around, and is refused like any other.
  [[nodiscard]] ByteView bytes_at(std::size_t at, std::size_t size) const {
    require(at <= buffer_.size() && size <= buffer_.size() - at);
    return buffer_.subspan(at, size);
  }
  [[nodiscard]] std::uint64_t load(std::size_t at, std::size_t width,
                                   bool extend_sign = false) const {
    require(std::has_single_bit(width) && width <= 8);
    return load_bits(bytes_at(at, width), extend_sign);
  }
  [[nodiscard]] std::size_t follow(std::size_t at, std::size_t width) const {
    const std::uint64_t offset = load(at, width);
    require(offset <= at);
    return at - offset;
  }

  void print_packed(std::size_t at, std::size_t width, std::size_t type_at, std::size_t depth) {
    const auto packed = static_cast<unsigned>(load(type_at, 1));
    print_value({at, width, packed >> 2, std::size_t{1} << (packed & 3)}, depth);
  }

  void print_value(const Value& value, std::size_t depth) {
    using namespace flexbuffers;
    if (out_.size() > limit_ || depth > max_nesting) {
      throw Exception{Errc::limit_exceeded, "a FlexBuffer is too deep or too long as JSON"};
    }
    if (value.type <= FBT_FLOAT || value.type == FBT_BOOL) return print_scalar(value);
    const std::size_t start = follow(value.at, value.width);
    const std::size_t width = value.inner_width;
    if (value.type == FBT_KEY) return append_json_string(out_, key_at(start));
    if (value.type >= FBT_INDIRECT_INT && value.type <= FBT_INDIRECT_FLOAT) {
      return print_scalar({start, width, value.type - FBT_INDIRECT_INT + FBT_INT});
    }
    if (value.type >= FBT_VECTOR_INT2 && value.type <= FBT_VECTOR_FLOAT4) {
      const unsigned index = value.type - FBT_VECTOR_INT2;
      return print_typed({start, width, FBT_INT + index % 3}, 2 + index / 3, depth);
    }
    const std::size_t count = load(start - width, width);
    const ByteView as_bytes = bytes_at(start, count);
    if (value.type == FBT_STRING) return append_json_string(out_, as_text(as_bytes));
    if (value.type == FBT_BLOB) return print_typed({start, 1, FBT_UINT}, count, depth);
    if (value.type == FBT_VECTOR_BOOL) return print_typed({start, width, FBT_BOOL}, count, depth);
    if (value.type == FBT_MAP || value.type == FBT_VECTOR) {
      return print_mixed(start, width, count, value.type == FBT_MAP, depth);
    }
    require(value.type >= FBT_VECTOR_INT && value.type <= FBT_VECTOR_STRING_DEPRECATED);
    // A typed vector of strings does not say how wide their lengths are, so they are read as keys.
    const unsigned element = std::min<unsigned>(value.type - FBT_VECTOR_INT + FBT_INT, FBT_KEY);
    print_typed({start, width, element}, count, depth);
  }

  void print_scalar(const Value& value) {
    const bool is_signed = value.type == flexbuffers::FBT_INT;
    const std::uint64_t bits = load(value.at, value.width, is_signed);
    if (value.type == flexbuffers::FBT_NULL) {
      out_ += "null";
    } else if (value.type == flexbuffers::FBT_BOOL) {
      out_ += bits != 0 ? "true" : "false";
    } else if (value.type != flexbuffers::FBT_FLOAT) {
      append_number(out_, bits, is_signed ? reflection::Long : reflection::ULong);
    } else {
      // As a double either way, since that is how it will be read back.
      require(value.width >= sizeof(float));
      const double real = value.width == sizeof(float)
                              ? double{std::bit_cast<float>(static_cast<std::uint32_t>(bits))}
                              : std::bit_cast<double>(bits);
      append_number(out_, std::bit_cast<std::uint64_t>(real), reflection::Double);
    }
  }

  [[nodiscard]] std::string_view key_at(std::size_t start) const {
    const std::string_view rest = as_text(buffer_.subspan(start));
    const std::size_t size = rest.find('\0');
    require(size != std::string_view::npos);
    return rest.substr(0, size);
  }

  void print_typed(Value element, std::size_t count, std::size_t depth) {
    out_ += '[';
    for (std::size_t i = 0; i < count; ++i, element.at += element.width) {
      if (i > 0) out_ += ',';
      print_value(element, depth + 1);
    }
    out_ += ']';
  }

  /// The elements' types follow them. Before a map's length come its keys' offset and width.
  void print_mixed(std::size_t start, std::size_t width, std::size_t count, bool is_map,
                   std::size_t depth) {
    const std::size_t keys = is_map ? follow(start - 3 * width, width) : 0;
    const std::size_t key_width = is_map ? load(start - 2 * width, width) : 0;
    out_ += is_map ? '{' : '[';
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0) out_ += ',';
      if (is_map) {
        const std::string_view key = key_at(follow(keys + i * key_width, key_width));
        require(is_utf8(key));
        append_json_string(out_, key);
        out_ += ':';
      }
      print_packed(start + i * width, width, start + count * width + i, depth + 1);
    }
    out_ += is_map ? '}' : ']';
  }

  std::string& out_;
  ByteView buffer_;
  std::size_t limit_;
};

}  // namespace towpath::cli
