#include "envelope.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <numeric>

namespace towpath::nats {
namespace {

constexpr const char* id_header = "Nats-Msg-Id";
constexpr const char* key_header = "Towpath-Key";
constexpr const char* trace_header = "traceparent";
constexpr const char* lifetime_header = "Towpath-Expire-After";
constexpr const char* order_header = "Towpath-Order";

using HeaderList = std::vector<std::pair<std::string, std::string>>;

/// With %XX for each byte that `is_plain(byte, index)` turns down. Empty text, which NATS clients
/// drop, is a lone '%'.
template <typename IsPlain>
std::string escaped(std::string_view text, IsPlain is_plain) {
  std::string out = text.empty() ? "%" : "";
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte != '%' && is_plain(byte, i)) {
      out += text[i];
    } else {
      fmt::format_to(std::back_inserter(out), "%{:02X}", byte);
    }
  }
  return out;
}

bool is_visible(unsigned char byte) { return byte > ' ' && byte < 0x7F; }

std::string as_word(std::string_view text) {
  return escaped(text, [](unsigned char byte, std::size_t) { return is_visible(byte); });
}

std::string as_value(std::string_view text) {
  return escaped(text, [&](unsigned char byte, std::size_t i) {
    return is_visible(byte) || (byte == ' ' && i > 0 && i + 1 < text.size());
  });
}

bool is_reserved(std::string_view name) {
  const auto is_alike = [](std::string_view left, std::string_view right) {
    const auto lower = [](char letter) {
      return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    };
    return std::ranges::equal(left, right, {}, lower, lower);
  };
  const auto starts_with = [&](std::string_view start) {
    return is_alike(name.substr(0, start.size()), start);
  };
  const auto is = [&](std::string_view whole) { return is_alike(name, whole); };
  return starts_with("Nats-") || starts_with("Towpath-") || is(trace_header) || is("Status") ||
         is("Description");
}

/// The server finds its own headers by searching the whole block for their names, so those must
/// not appear anywhere in a user's text.
std::string defused(std::string text) {
  for (std::size_t at = 0; (at = text.find("Nats-", at)) != text.npos;)
    text.replace(at + 4, 1, "%2D");
  return text;
}

std::string as_name(std::string_view name) {
  const bool hides_first = is_reserved(name);
  return escaped(name, [&](unsigned char byte, std::size_t i) {
    constexpr std::string_view separators = "\"(),/:;<=>?@[\\]{}";
    return is_visible(byte) && separators.find(static_cast<char>(byte)) == separators.npos &&
           !(hides_first && i == 0);
  });
}

/// Takes a number from the front of `text`, and the character after it.
template <typename Number>
std::optional<Number> take_number(std::string_view& text, int base = 10) {
  Number number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (failure != std::errc{}) return std::nullopt;
  text.remove_prefix(std::min(static_cast<std::size_t>(end - text.data()) + 1, text.size()));
  return number;
}

/// Any text gives some bytes.
std::string unescaped(std::string_view text) {
  std::string out;
  for (std::size_t at = text == "%" ? 1 : 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* const digits = text.data() + at + 1;
    if (text[at] == '%' && at + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      out += static_cast<char>(byte);
      at += 2;
    } else {
      out += text[at];
    }
  }
  return out;
}

/// Sorted by name, since libnats keeps only the order of one name's values.
HeaderList all_headers(natsMsg& message) {
  using Texts = std::unique_ptr<const char*, Freer>;
  HeaderList all;
  const char** names = nullptr;
  int count = 0;
  if (natsMsgHeader_Keys(&message, &names, &count) != NATS_OK) return all;
  const Texts owned_names{names};
  std::sort(names, names + count,
            [](std::string_view left, std::string_view right) { return left < right; });
  for (const char* name : std::span{names, static_cast<std::size_t>(count)}) {
    const char** values = nullptr;
    int repeats = 0;
    check(natsMsgHeader_Values(&message, name, &values, &repeats), "read a header");
    const Texts owned_values{values};
    for (int i = 0; i < repeats; ++i) all.emplace_back(name, values[i]);
  }
  return all;
}

/// For each header in the order of `all_headers`, its place in `user`. Empty if the two agree.
std::string order_of(const HeaderList& user) {
  if (std::ranges::is_sorted(user, {}, &HeaderList::value_type::first)) return {};
  std::vector<std::size_t> places(user.size());
  std::iota(places.begin(), places.end(), 0);
  std::ranges::sort(places, {}, [&](std::size_t i) {
    return std::pair<std::string_view, std::size_t>{user[i].first, i};
  });
  return fmt::format("{}", fmt::join(places, ","));
}

/// Leaves `user` alone unless `order` names each place once.
void restore_order(HeaderList& user, std::string_view order) {
  HeaderList ordered(user.size());
  std::vector<bool> is_taken(user.size());
  for (const auto& header : user) {
    const std::size_t place = take_number<std::size_t>(order).value_or(user.size());
    if (place >= user.size() || is_taken[place]) return;
    is_taken[place] = true;
    ordered[place] = header;
  }
  user = std::move(ordered);
}

}  // namespace

std::string type_text(const WireType& type) {
  std::string text = as_word(type.name) + ' ' + as_word(type.shape);
  if (!type.description.empty() || !type.schema.empty()) text += ' ' + as_word(type.description);
  if (!type.schema.empty()) text += ' ' + as_word(as_text(type.schema.view()));
  return defused(std::move(text));
}

std::optional<WireType> parse_type(std::string_view text) {
  const auto spaces = std::ranges::count(text, ' ');
  if (spaces < 1 || spaces > 3) return std::nullopt;
  const auto next_word = [&] {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    return unescaped(word);
  };
  WireType type;
  type.name = next_word();
  type.shape = next_word();
  type.description = next_word();
  if (spaces == 3) type.schema = SharedBytes::copy_of(as_bytes(next_word()));
  return type;
}

std::string type_reference(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("#{:016x}{:016x}", hash.high64, hash.low64);
}

bool is_type_reference(std::string_view text) {
  return text.size() == 33 && text.starts_with('#') &&
         text.find_first_not_of("0123456789abcdef", 1) == text.npos;
}

std::size_t write_envelope(natsMsg& message, std::string_view topic, const std::string& type,
                           MessageId id, const Headers& headers) {
  std::size_t size = std::string_view{"NATS/1.0\r\n\r\n"}.size();
  const auto add = [&](const char* name, const std::string& value) {
    check(natsMsgHeader_Add(&message, name, value.c_str()), "add a header");
    size += std::string_view{name}.size() + value.size() + std::string_view{": \r\n"}.size();
  };
  // With the topic, since a stage may pass an id on to another topic of the same stream.
  add(id_header, fmt::format("{:016x}:{}@{}", id.publisher, id.sequence, defused(as_word(topic))));
  add(type_header, type);
  if (!headers.key.empty()) add(key_header, defused(as_value(headers.key)));
  if (!headers.traceparent.empty()) add(trace_header, defused(as_value(headers.traceparent)));
  if (headers.expire_after) {
    add(lifetime_header,
        std::to_string(
            std::chrono::duration_cast<std::chrono::microseconds>(*headers.expire_after).count()));
  }
  HeaderList user;
  user.reserve(headers.user.size());
  for (const auto& [name, value] : headers.user) {
    user.emplace_back(defused(as_name(name)), defused(as_value(value)));
    add(user.back().first.c_str(), user.back().second);
  }
  if (const std::string order = order_of(user); !order.empty()) add(order_header, order);
  return size;
}

Headers read_envelope(natsMsg& message) {
  Headers headers;
  std::string order;
  for (auto& [name, value] : all_headers(message)) {
    std::string_view rest = value;
    if (!is_reserved(name)) {
      headers.user.emplace_back(unescaped(name), unescaped(value));
    } else if (name == id_header) {
      const auto publisher = take_number<std::uint64_t>(rest, 16);
      const auto sequence = take_number<std::uint64_t>(rest);
      if (publisher && sequence) headers.id = MessageId{*publisher, *sequence};
    } else if (name == key_header) {
      headers.key = unescaped(value);
    } else if (name == trace_header) {
      headers.traceparent = unescaped(value);
    } else if (name == lifetime_header) {
      if (const auto count = take_number<std::int64_t>(rest)) {
        headers.expire_after = detail::clamped(std::chrono::microseconds{*count});
      }
    } else if (name == order_header) {
      order = std::move(value);
    }
  }
  if (!order.empty()) restore_order(headers.user, order);
  return headers;
}

Headers read_foreign_headers(natsMsg& message) {
  Headers headers;
  for (auto& header : all_headers(message)) {
    if (header.first == key_header) {
      headers.key = std::move(header.second);
    } else if (header.first == trace_header) {
      headers.traceparent = std::move(header.second);
    } else {
      headers.user.push_back(std::move(header));
    }
  }
  return headers;
}

}  // namespace towpath::nats
