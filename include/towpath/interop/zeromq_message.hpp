#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <towpath/interop/detail/zeromq_cores.hpp>
#include <utility>

namespace towpath {
namespace detail {
template <typename T, typename C>
class PlainSource;
}

namespace zeromq {

/// A value from a plain socket. It owns what it shows, and may be kept.
template <typename T>
class Message {
 public:
  /// The value; for a table, the table itself.
  const T& operator*() const noexcept { return detail::unheld<T>(*value_); }
  const T* operator->() const noexcept { return std::addressof(**this); }
  /// The value as it is held, a table as its `Flat`.
  [[nodiscard]] Held<T>& value() & noexcept { return *value_; }
  [[nodiscard]] const Held<T>& value() const& noexcept { return *value_; }
  [[nodiscard]] Held<T> value() && { return std::move(*value_); }
  /// The first of two frames; empty if there was only one.
  [[nodiscard]] std::string_view topic() const noexcept { return as_text(frames_.topic.view()); }

 private:
  template <typename, typename>
  friend class detail::PlainSource;
  Message() = default;

  detail::PlainFrames frames_;
  std::optional<Held<T>> value_;
};

}  // namespace zeromq
}  // namespace towpath
