#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <towpath/codecs/numbers.hpp>
#include <unordered_map>
#include <utility>
#include <vector>

namespace towpath::detail {

[[gnu::cold]] Status repeated_key(std::uint64_t offset);

template <typename Element, typename Range>
Status write_elements(const Element& element, const Range& values, Writer& out) {
  if constexpr (is_plain<Element>) {
    out.write(std::as_bytes(std::span{values}));
  } else {
    for (std::size_t index = 0; index < values.size(); ++index) {
      if (Status status = element.encode(values[index], out); !status) [[unlikely]] {
        return in_element(std::move(status), nullptr, index);
      }
    }
  }
  return {};
}

template <typename Element, typename Count>
class VectorCodec {
  using T = ValueOf<Element>;
  static constexpr bool is_storable = is_plain<Element> && std::same_as<Count, DefaultCount>;

 public:
  using value_type = std::vector<T>;
  static constexpr std::size_t min_size = detail::min_size<Count>;

  constexpr VectorCodec(Element element, Count count)
      : element_{std::move(element)}, count_{std::move(count)} {}

  std::size_t size_bound(const value_type& values) const noexcept
    requires is_storable
  {
    return max_varint_bytes + values.size() * sizeof(T);
  }
  [[gnu::always_inline]] std::byte* store(const value_type& values, std::byte* to) const noexcept
    requires is_storable
  {
    const ByteView bytes = std::as_bytes(std::span{values});
    return store_counted<16>(bytes.size() / sizeof(T), bytes, to);
  }
  Status encode(const value_type& values, Writer& out) const {
    if constexpr (is_storable) return write_stored(*this, values, out);
    if (Status status = write_count(count_, values.size(), out); !status) return status;
    return write_elements(element_, values, out);
  }

  [[gnu::always_inline]] bool load(ByteCursor& from, value_type& into) const
    requires is_storable
  {
    ByteView bytes;
    if (!from.take_counted(sizeof(T), bytes)) return false;
    assign(bytes, into);
    return true;
  }
  [[gnu::always_inline]] Status decode_into(Reader& in, value_type& into) const {
    std::uint64_t claim = 0;
    if (Status status = read_count(count_, in, claim); !status) [[unlikely]] {
      return status;
    }
    if constexpr (is_plain<Element>) {
      if (!has_claimed(in, claim, sizeof(T))) [[unlikely]] {
        return bad_claim(in, claim, sizeof(T));
      }
      assign(advance(in, static_cast<std::size_t>(claim) * sizeof(T)), into);
      return {};
    } else {
      return in.nested([&] { return read_elements(in, claim, into); });
    }
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }

  WireType describe() const {
    return wrapped_type("vector", detail::describe(element_), count_shape(count_));
  }

 private:
  [[gnu::always_inline]] static void assign(ByteView bytes, value_type& into) {
    const std::size_t count = bytes.size() / sizeof(T);
    if (count > into.capacity()) {
      into = value_type(count);
    } else if (count != into.size()) {
      into.resize(count);
    }
    copy_bytes(bytes, reinterpret_cast<std::byte*>(into.data()));
  }

  Status read_elements(Reader& in, std::uint64_t claim, value_type& into) const {
    constexpr std::size_t each = detail::min_size<Element>;
    if (Status status = claim_elements(in, claim, each, sizeof(T)); !status) return status;
    const auto count = static_cast<std::size_t>(claim);
    if constexpr (is_reusable) {
      if (into.size() > count) into.resize(count);
    } else {
      into.clear();
    }
    // Beyond a page, memory follows the elements that really arrive and not the claim.
    into.reserve(std::min(count, 4096 / sizeof(T)));
    for (std::size_t index = 0; index < count; ++index) {
      if (Status status = read_element(in, index, into); !status) [[unlikely]] {
        return in_sequence(std::move(status), in, index, (count - index - 1) * each);
      }
    }
    return {};
  }

  Status read_element(Reader& in, std::size_t index, value_type& into) const {
    if constexpr (is_reusable) {
      return read(element_, in, index < into.size() ? into[index] : into.emplace_back());
    } else {
      Slot<T> slot{};
      Status status = read(element_, in, slot);
      if (status) into.push_back(release<T>(slot));
      return status;
    }
  }

  static constexpr bool is_reusable = std::same_as<Slot<T>, T> && !std::same_as<T, bool>;

  [[no_unique_address]] Element element_;
  [[no_unique_address]] Count count_;
};

template <typename Element, std::size_t size>
class ArrayCodec {
  using T = ValueOf<Element>;
  static_assert(std::is_default_constructible_v<T>, "an array's elements need a default value");
  static constexpr bool is_one_copy = is_plain<Element>;

 public:
  using value_type = std::array<T, size>;
  static constexpr std::size_t min_size = size * detail::min_size<Element>;

  constexpr explicit ArrayCodec(Element element) : element_{std::move(element)} {}

  std::size_t size_bound(const value_type& /*values*/) const noexcept
    requires is_one_copy
  {
    return min_size;
  }
  std::byte* store(const value_type& values, std::byte* to) const noexcept
    requires is_one_copy
  {
    return copy_bytes(std::as_bytes(std::span{values}), to);
  }
  Status encode(const value_type& values, Writer& out) const {
    return write_elements(element_, values, out);
  }

  Status decode_into(Reader& in, value_type& into) const {
    if constexpr (is_one_copy) {
      if (!fill(in, min_size)) [[unlikely]] {
        return shortfall(in, min_size);
      }
      copy_bytes(advance(in, min_size), reinterpret_cast<std::byte*>(into.data()));
    } else {
      for (std::size_t index = 0; index != size; ++index) {
        if (Status status = read(element_, in, into[index]); !status) [[unlikely]] {
          return in_element(std::move(status), &in, index);
        }
      }
    }
    return {};
  }
  Result<value_type> decode(Reader& in) const { return decode_fresh(*this, in); }

  WireType describe() const {
    return wrapped_type("array", detail::describe(element_), std::to_string(size));
  }

 private:
  [[no_unique_address]] Element element_;
};

template <typename Map, typename Key, typename Mapped, typename Count>
class MapCodec {
 public:
  using value_type = Map;
  static constexpr std::size_t min_size = detail::min_size<Count>;

  constexpr MapCodec(Key key, Mapped mapped, Count count)
      : key_{std::move(key)}, mapped_{std::move(mapped)}, count_{std::move(count)} {}

  Status encode(const Map& map, Writer& out) const {
    if (Status status = write_count(count_, map.size(), out); !status) return status;
    std::size_t index = 0;
    for (const auto& [key, mapped] : map) {
      Status status = key_.encode(key, out);
      if (status) status = mapped_.encode(mapped, out);
      if (!status) return in_element(std::move(status), nullptr, index);
      ++index;
    }
    return {};
  }

  Status decode_into(Reader& in, Map& into) const {
    constexpr std::size_t each = detail::min_size<Key> + detail::min_size<Mapped>;
    constexpr std::size_t node = sizeof(typename Map::value_type) + 4 * sizeof(void*);
    std::uint64_t claim = 0;
    if (Status status = read_count(count_, in, claim); !status) return status;
    if (Status status = claim_elements(in, claim, each, node); !status) return status;
    into.clear();
    const auto count = static_cast<std::size_t>(claim);
    for (std::size_t index = 0; index < count; ++index) {
      if (Status status = in.nested([&] { return read_entry(in, into); }); !status) {
        return in_sequence(std::move(status), in, index, (count - index - 1) * each);
      }
    }
    return {};
  }
  Result<Map> decode(Reader& in) const { return decode_fresh(*this, in); }

  WireType describe() const {
    return composite_type(
        "map", {detail::describe(key_), detail::describe(mapped_), detail::describe(count_)});
  }

 private:
  Status read_entry(Reader& in, Map& into) const {
    const std::uint64_t start = in.offset();
    Slot<ValueOf<Key>> key{};
    Slot<ValueOf<Mapped>> mapped{};
    if (Status status = read(key_, in, key); !status) return status;
    if (Status status = read(mapped_, in, mapped); !status) return status;
    const std::size_t before = into.size();
    into.emplace_hint(into.end(), release<ValueOf<Key>>(key), release<ValueOf<Mapped>>(mapped));
    return into.size() > before ? Status{} : repeated_key(start);
  }

  [[no_unique_address]] Key key_;
  [[no_unique_address]] Mapped mapped_;
  [[no_unique_address]] Count count_;
};

}  // namespace towpath::detail

namespace towpath::codecs {

/// A `std::vector`: the count, then the elements. Fixed-width numbers go in one copy.
template <Codec Element, detail::IntegerCodec Count = detail::DefaultCount>
[[nodiscard]] constexpr detail::VectorCodec<Element, Count> vector(Element element,
                                                                   Count count = {}) {
  return {std::move(element), std::move(count)};
}

/// A `std::array`: the elements, with no count.
template <std::size_t size, Codec Element>
[[nodiscard]] constexpr detail::ArrayCodec<Element, size> array(Element element) {
  return detail::ArrayCodec<Element, size>{std::move(element)};
}

/// A `std::map`: the count, then each key and its value. A repeated key is `corrupt`.
template <Codec Key, Codec Mapped, detail::IntegerCodec Count = detail::DefaultCount>
[[nodiscard]] constexpr Codec auto map(Key key, Mapped mapped, Count count = {}) {
  using Map = std::map<detail::ValueOf<Key>, detail::ValueOf<Mapped>>;
  return detail::MapCodec<Map, Key, Mapped, Count>{std::move(key), std::move(mapped),
                                                   std::move(count)};
}

/// The same on the wire, in no set order. A sender can choose keys that collide, so decode
/// strangers' input with `map`.
template <Codec Key, Codec Mapped, detail::IntegerCodec Count = detail::DefaultCount>
[[nodiscard]] constexpr Codec auto unordered_map(Key key, Mapped mapped, Count count = {}) {
  using Map = std::unordered_map<detail::ValueOf<Key>, detail::ValueOf<Mapped>>;
  return detail::MapCodec<Map, Key, Mapped, Count>{std::move(key), std::move(mapped),
                                                   std::move(count)};
}

}  // namespace towpath::codecs
