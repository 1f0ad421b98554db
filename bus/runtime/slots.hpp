#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <towpath/core/bytes.hpp>
#include <towpath/runtime/detail/future_state.hpp>

// Uses of `take_slot`, for what each call or each lone message needs for a moment.

namespace towpath::detail {

template <typename T>
struct SlotAllocator {
  using value_type = T;

  SlotAllocator() noexcept = default;
  template <typename U>
  SlotAllocator(const SlotAllocator<U>& /*other*/) noexcept {}

  [[nodiscard]] T* allocate(std::size_t count) {
    static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
    return static_cast<T*>(take_slot(bytes(count)));
  }
  void deallocate(T* slot, std::size_t count) noexcept {
    return_slot(static_cast<void*>(slot), bytes(count));
  }
  bool operator==(const SlotAllocator& /*other*/) const noexcept = default;

 private:
  static constexpr std::size_t bytes(std::size_t count) noexcept {
    return count * sizeof(T);  // NOLINT(bugprone-sizeof-expression): a deque also keeps pointers
  }
};

template <typename Key, typename Value>
using SlotMap = std::map<Key, Value, std::less<>, SlotAllocator<std::pair<const Key, Value>>>;
template <typename T>
using SlotDeque = std::deque<T, SlotAllocator<T>>;
/// For a queue that each handle has and few use, since even an empty deque takes 600 bytes.
template <typename T>
using SlotList = std::list<T, SlotAllocator<T>>;

/// Leaves members that have no initialiser as they are.
template <typename T>
[[nodiscard]] std::shared_ptr<T> make_in_slot() {
  return std::allocate_shared_for_overwrite<T>(SlotAllocator<T>{});
}

/// Unset memory, aligned to 16, in a slot if it is small.
[[nodiscard]] std::shared_ptr<std::byte[]> bytes_in_slot(std::size_t size);
/// `SharedBytes::copy_of`, in a slot if it is small.
[[nodiscard]] SharedBytes copy_to_slot(ByteView bytes);

}  // namespace towpath::detail
