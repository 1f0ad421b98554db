#pragma once

#include <cstddef>

namespace towpath::detail {

/// How the runtime reaches what a handle keeps private. The handle declares it a friend.
struct Access {
  template <typename Handle>
  static auto readable(Handle& handle) -> decltype(handle.readable()) {
    return handle.readable();
  }
  template <typename Handle>
  static auto drain_source(Handle& handle, std::size_t lanes)
      -> decltype(handle.drain_source(lanes)) {
    return handle.drain_source(lanes);
  }
  template <typename Handle>
  static auto& core(Handle& handle) noexcept {
    return handle.core_;
  }
  template <typename Handle>
  static auto& engine(Handle& handle) noexcept {
    return handle.engine_;
  }
  template <typename Handle, typename... Args>
  static Handle make(Args&&... args) {
    return Handle(static_cast<Args&&>(args)...);
  }
};

}  // namespace towpath::detail
