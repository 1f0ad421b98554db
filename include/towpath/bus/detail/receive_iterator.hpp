#pragma once

#include <cstddef>
#include <iterator>
#include <optional>
#include <towpath/core/result.hpp>
#include <utility>

namespace towpath::detail {

/// Receives until `closed`, and throws any other error. Each value is destroyed before the wait for
/// the next. A source with `try_receive_into` reuses its memory while there is no wait.
template <typename Source>
class ReceiveIterator {
 public:
  using value_type = typename Source::value_type;
  using difference_type = std::ptrdiff_t;

  explicit ReceiveIterator(Source source) : source_{std::move(source)} { ++*this; }
  value_type& operator*() const noexcept { return *value_; }
  ReceiveIterator& operator++() {
    if constexpr (requires { source_.try_receive_into(value_); }) {
      if (source_.try_receive_into(value_)) return *this;
    }
    value_.reset();
    if (Result<value_type> next = source_.receive(); next.code() != Errc::closed) {
      value_.emplace(std::move(next).value());
    }
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const noexcept { return !value_; }

 private:
  Source source_;
  mutable std::optional<value_type> value_;
};

}  // namespace towpath::detail
