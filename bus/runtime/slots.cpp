#include <array>
#include <new>
#include <towpath/runtime/detail/future_state.hpp>

#if defined(__SANITIZE_ADDRESS__)
#define TOWPATH_KEEPS_NO_SLOTS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TOWPATH_KEEPS_NO_SLOTS
#endif
#endif

namespace towpath::detail {
namespace {

constexpr std::size_t slot_unit = 64;
constexpr std::size_t slot_sizes = 10;
#ifdef TOWPATH_KEEPS_NO_SLOTS
constexpr std::size_t most_spare_slot_bytes = 0;  // so that the sanitizer sees each use after free
#else
constexpr std::size_t most_spare_slot_bytes = std::size_t{512} << 10;
#endif

struct SpareSlot {
  SpareSlot* next;
};

/// Has no destructor, so it can be used until the thread's very end.
struct SpareSlots {
  std::array<SpareSlot*, slot_sizes + 1> first = {};  // by size, in units
  /// Zero before the first slot comes back, and once the thread is ending.
  std::size_t room = 0;
  bool has_begun = false;
};
thread_local constinit SpareSlots spare_slots;

struct SlotSweeper {
  ~SlotSweeper() {
    spare_slots.room = 0;
    for (SpareSlot*& first : spare_slots.first) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next));
    }
  }
};

}  // namespace

void* take_slot(std::size_t size) {
  const std::size_t units = (size + slot_unit - 1) / slot_unit;
  if (units > slot_sizes) return ::operator new(size);
  SpareSlot*& first = spare_slots.first[units];
  if (first == nullptr) return ::operator new(units * slot_unit);
  spare_slots.room += units * slot_unit;
  return std::exchange(first, first->next);
}

void return_slot(void* slot, std::size_t size) noexcept {
  const std::size_t units = (size + slot_unit - 1) / slot_unit;
  if (!spare_slots.has_begun) [[unlikely]] {
    [[maybe_unused]] static thread_local const SlotSweeper sweeper;
    spare_slots.has_begun = true;
    spare_slots.room = most_spare_slot_bytes;
  }
  if (units > slot_sizes || spare_slots.room < units * slot_unit) return ::operator delete(slot);
  spare_slots.room -= units * slot_unit;
  spare_slots.first[units] = ::new (slot) SpareSlot{spare_slots.first[units]};
}

}  // namespace towpath::detail
