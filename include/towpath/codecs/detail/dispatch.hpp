#pragma once

// How one codec calls another. Beyond `encode` and `decode`, a codec may have these members, and
// the functions here use them where they exist:
//   decode_into(in, slot)            decodes into a value that is already there
//   encode_bare, decode_bare         the form without a length, for when a frame gives the extent
//   size_bound(value), store(value)  an encode that cannot fail, into room reserved beforehand
//   load(cursor, value)              a decode that only says no, leaving the reason to decode_into
//   min_size                         the fewest bytes a value takes
//   describe()                       its WireType

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <towpath/codecs/detail/describing.hpp>
#include <towpath/codecs/detail/reading.hpp>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/codecs/writer.hpp>
#include <type_traits>
#include <utility>

namespace towpath::detail {

template <typename C>
using ValueOf = typename C::value_type;

template <typename C, typename V>
concept Encodable = requires(const C& codec, V&& value, Writer& out) {
  { codec.encode(std::forward<V>(value), out) } -> std::convertible_to<Status>;
};

/// Where a `T` is decoded to: a `T`, unless none can exist before it is decoded.
template <typename T>
using Slot = std::conditional_t<std::is_default_constructible_v<T>, T, std::optional<T>>;

template <typename T>
T&& release(Slot<T>& slot) noexcept {
  if constexpr (std::same_as<Slot<T>, T>) {
    return std::move(slot);
  } else {
    return std::move(*slot);
  }
}

template <typename T>
void put(Slot<T>& slot, T&& value) {
  if constexpr (std::same_as<Slot<T>, T>) {
    slot = std::forward<T>(value);
  } else {
    slot.emplace(std::forward<T>(value));
  }
}

/// Decodes into `into`, which is a `Slot` or a value.
template <typename C, typename Into>
[[gnu::always_inline]] inline Status read(const C& codec, Reader& in, Into& into) {
  if constexpr (requires { codec.decode_into(in, into); }) {
    return codec.decode_into(in, into);
  } else {
    Result<ValueOf<C>> result = codec.decode(in);
    if (!result) [[unlikely]] {
      return std::move(result).error();
    }
    if constexpr (std::same_as<Into, ValueOf<C>>) {
      into = std::move(*result);
    } else {
      into.emplace(std::move(*result));
    }
    return {};
  }
}

template <typename C>
Status read_bare(const C& codec, Reader& in, Slot<ValueOf<C>>& into) {
  if constexpr (requires { codec.decode_bare(in, into); }) {
    return codec.decode_bare(in, into);
  } else {
    return read(codec, in, into);
  }
}

/// The slot in `holder`, whose value is reused if it has one.
template <typename T>
Slot<T>& slot_in(std::optional<T>& holder) {
  if constexpr (std::same_as<Slot<T>, T>) {
    if (!holder) [[unlikely]] {
      holder.emplace();
    }
    return *holder;
  } else {
    return holder;
  }
}

/// `result = error`, for which g++ warns that a small value may be read before it is set.
template <typename T>
void set_error(Result<T>& result, Error error) noexcept {
  std::destroy_at(&result);
  std::construct_at(&result, std::move(error));
}

/// The `decode` of a codec that has `decode_into`.
template <typename C>
Result<ValueOf<C>> decode_fresh(const C& codec, Reader& in) {
  using T = ValueOf<C>;
  if constexpr (std::same_as<Slot<T>, T>) {
    Result<T> result{std::in_place};
    if (Status status = codec.decode_into(in, *result); !status) [[unlikely]] {
      set_error(result, std::move(status).error());
    }
    return result;
  } else {
    Slot<T> slot;
    if (Status status = codec.decode_into(in, slot); !status) return std::move(status).error();
    return Result<T>{std::in_place, std::move(*slot)};
  }
}

template <typename C, typename V>
Status write_bare(const C& codec, V&& value, Writer& out) {
  if constexpr (requires { codec.encode_bare(std::forward<V>(value), out); }) {
    return codec.encode_bare(std::forward<V>(value), out);
  } else {
    return codec.encode(std::forward<V>(value), out);
  }
}

template <typename C>
concept Storable = requires(const C& codec, const ValueOf<C>& value, std::byte* to) {
  { codec.size_bound(value) } -> std::same_as<std::size_t>;
  { codec.store(value, to) } -> std::same_as<std::byte*>;
};

/// Bytes at hand, in registers: unlike a `Reader`, it never refills and explains nothing.
struct ByteCursor {
  /// Sees no more than a length may claim, so that whatever fits is within the limit.
  ByteCursor(ByteView bytes, const DecodeLimits& limits) noexcept
      : at{bytes.data()}, left{std::min(bytes.size(), limits.max_bytes)} {}

  ByteView advance(std::size_t count) noexcept {
    left -= count;
    return {std::exchange(at, at + count), count};
  }

  /// Takes a varint count of up to three bytes, and that many items of `each` bytes.
  [[gnu::always_inline]] bool take_counted(std::size_t each, ByteView& items) noexcept {
    std::size_t count = 0;
    for (unsigned shift = 0; left != 0 && shift <= 14; shift += 7) {
      const auto byte = std::to_integer<std::size_t>(advance(1)[0]);
      count |= (byte & 0x7F) << shift;
      if (byte < 0x80) [[likely]] {
        if (count > left / each) return false;
        items = advance(count * each);
        return true;
      }
    }
    return false;
  }

  const std::byte* at;
  std::size_t left;
};

template <typename C>
concept Loadable = requires(const C& codec, ByteCursor& from, ValueOf<C>& into) {
  { codec.load(from, into) } -> std::same_as<bool>;
};

/// The `encode` of a `Storable` codec: one check for room, however many parts the value has.
template <typename C, typename V>
[[gnu::always_inline]] inline Status write_stored(const C& codec, const V& value, Writer& out) {
  out.commit(codec.store(value, out.reserve(codec.size_bound(value))));
  return {};
}

template <typename C>
inline constexpr std::size_t min_size = 0;
template <typename C>
  requires requires { C::min_size; }
inline constexpr std::size_t min_size<C> = C::min_size;

/// Takes back what was written since it was made, unless told to `keep` it.
class Rollback {
 public:
  explicit Rollback(Writer& out) noexcept : out_{&out}, size_{out.size()} {}
  Rollback(const Rollback&) = delete;
  Rollback& operator=(const Rollback&) = delete;
  ~Rollback() {
    if (out_ != nullptr) out_->truncate(size_);
  }
  void keep() noexcept { out_ = nullptr; }

 private:
  Writer* out_;
  std::size_t size_;
};

}  // namespace towpath::detail
