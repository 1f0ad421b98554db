#pragma once

#include <string_view>
#include <towpath/bus/calls/method.hpp>
#include <towpath/bus/headers.hpp>

#include "engine/engine.hpp"

// What clients and servers share.

namespace towpath::detail {

/// Gives `std::allocate_shared` the memory of `take_slot`.
template <typename T>
struct SlotAllocator {
  using value_type = T;

  SlotAllocator() noexcept = default;
  template <typename U>
  SlotAllocator(const SlotAllocator<U>& /*other*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    return static_cast<T*>(take_slot(count * sizeof(T)));
  }
  void deallocate(T* slot, std::size_t count) noexcept { return_slot(slot, count * sizeof(T)); }
  bool operator==(const SlotAllocator& /*other*/) const noexcept = default;
};

template <typename Call>
[[nodiscard]] std::shared_ptr<Call> make_call_in_slot() {
  return std::allocate_shared_for_overwrite<Call>(SlotAllocator<Call>{});
}

/// Throws for a bad name or option. `options` is the struct's name.
void check_method(std::string_view method, std::string_view options, std::size_t max_calls,
                  std::size_t budget_bytes, std::size_t stream_window_bytes);
/// Within a step. Throws if the bus has too many types.
[[nodiscard]] protocol::Signature intern(Engine& engine, MethodType type);
Result<SharedBytes> header_block(const Headers& headers);

}  // namespace towpath::detail
