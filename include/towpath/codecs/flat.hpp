#pragma once

#include <concepts>
#include <cstdint>
#include <towpath/codecs/detail/memory.hpp>
#include <towpath/core/bytes.hpp>
#include <type_traits>

namespace towpath {

namespace detail {

/// A table made by `flatc`, recognised without the FlatBuffers headers.
template <typename T>
concept Table = std::same_as<typename T::Builder::Table, T>;

template <typename T>
class TableCodec;

}  // namespace detail

/// A FlatBuffers table with the verified bytes it lies in, read in place. Copies share the bytes,
/// and any thread may use a copy. Get one by decoding, or from `make_flat`.
template <typename T>
class Flat {
 public:
  /// Holds no table, like one that was moved from.
  Flat() = default;

  /// Whether it holds a table.
  explicit operator bool() const noexcept { return !bytes_.empty(); }
  /// Null if it holds no table.
  [[nodiscard]] const T* get() const noexcept { return bytes_.empty() ? nullptr : root(); }
  /// Only if it holds a table.
  const T& operator*() const noexcept { return *root(); }
  const T* operator->() const noexcept { return root(); }

  /// The standard FlatBuffer. It starts with its size if it came from a stream.
  [[nodiscard]] const SharedBytes& bytes() const noexcept { return bytes_; }
  [[nodiscard]] bool is_size_prefixed() const noexcept { return is_size_prefixed_; }

 private:
  friend class detail::TableCodec<T>;

  [[nodiscard]] const T* root() const noexcept {
    const std::byte* start = bytes_.data() + (is_size_prefixed_ ? sizeof(std::uint32_t) : 0);
    return reinterpret_cast<const T*>(start + detail::load_little<std::uint32_t>(start));
  }

  SharedBytes bytes_;
  bool is_size_prefixed_ = false;
};

/// What holds a message that users call `T`: `Flat<T>` for a table, and otherwise `T` itself.
template <typename T>
using Held = std::conditional_t<detail::Table<T>, Flat<T>, T>;

namespace detail {

template <typename T>
[[nodiscard]] const T& unheld(const Held<T>& held) noexcept {
  if constexpr (Table<T>) {
    return *held;
  } else {
    return held;  // NOLINT(bugprone-return-const-ref-from-parameter): a view, as `*held` is
  }
}

}  // namespace detail
}  // namespace towpath
