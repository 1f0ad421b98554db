// Each thread keeps lists of spare slots, by size. A slot is often taken by one thread and returned
// by another, so a list that has grown is left in a depot for whichever thread runs out next.
#include "slots.hpp"

#include <array>
#include <cstring>
#include <new>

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

/// A list goes to the depot, if that is empty, at each multiple of this length.
constexpr std::size_t slots_worth_passing_on = 16;

struct SpareSlot {
  SpareSlot* next;
  std::size_t length;  // of the list from here on
};

/// Has no destructor, so it can be used until the thread's very end.
struct SpareSlots {
  std::array<SpareSlot*, slot_sizes + 1> first = {};  // by size, in units
  std::size_t bytes = 0;
  /// Zero before the thread's first use, and once it is ending.
  std::size_t limit = 0;
  bool has_begun = false;
};
thread_local constinit SpareSlots spare_slots;

/// Lists are only ever put or taken whole, so this needs no lock, and a fork cannot strand it.
constinit std::array<std::atomic<SpareSlot*>, slot_sizes + 1> slot_depot = {};

struct SlotSweeper {
  ~SlotSweeper() {
    spare_slots.limit = spare_slots.bytes = 0;
    for (SpareSlot*& first : spare_slots.first) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next));
    }
  }
};

bool may_keep_slots(std::size_t bytes) noexcept {
  if (!spare_slots.has_begun) [[unlikely]] {
    [[maybe_unused]] static thread_local const SlotSweeper sweeper;
    spare_slots.has_begun = true;
    spare_slots.limit = most_spare_slot_bytes;
  }
  return spare_slots.bytes + bytes <= spare_slots.limit;
}

SpareSlot* take_from_depot(std::size_t units) noexcept {
  std::atomic<SpareSlot*>& depot = slot_depot[units];
  if (depot.load(std::memory_order_relaxed) == nullptr || !may_keep_slots(units * slot_unit)) {
    return nullptr;
  }
  SpareSlot* const list = depot.exchange(nullptr, std::memory_order_acquire);
  if (list != nullptr) spare_slots.bytes += list->length * units * slot_unit;
  return list;
}

void offer_to_depot(std::size_t units) noexcept {
  std::atomic<SpareSlot*>& depot = slot_depot[units];
  SpareSlot*& first = spare_slots.first[units];
  const std::size_t length = first->length;
  SpareSlot* held = depot.load(std::memory_order_relaxed);
  if (held != nullptr || !depot.compare_exchange_strong(held, first)) return;
  spare_slots.bytes -= length * units * slot_unit;
  first = nullptr;
}

}  // namespace

void* take_slot(std::size_t size) {
  const std::size_t units = (size + slot_unit - 1) / slot_unit;
  if (units > slot_sizes) return ::operator new(size);
  SpareSlot*& first = spare_slots.first[units];
  if (first == nullptr) first = take_from_depot(units);
  if (first == nullptr) return ::operator new(units * slot_unit);
  spare_slots.bytes -= units * slot_unit;
  return std::exchange(first, first->next);
}

void return_slot(void* slot, std::size_t size) noexcept {
  const std::size_t units = (size + slot_unit - 1) / slot_unit;
  if (units > slot_sizes) return ::operator delete(slot);
  SpareSlot*& first = spare_slots.first[units];
  if (!may_keep_slots(units * slot_unit)) {
    if (first != nullptr) offer_to_depot(units);
    return ::operator delete(slot);
  }
  spare_slots.bytes += units * slot_unit;
  first = ::new (slot) SpareSlot{first, first != nullptr ? first->length + 1 : 1};
  if (first->length % slots_worth_passing_on == 0) offer_to_depot(units);
}

std::shared_ptr<std::byte[]> bytes_in_slot(std::size_t size) {
  struct alignas(16) Unit {
    std::byte bytes[16];
  };
  auto units = std::allocate_shared_for_overwrite<Unit[]>(SlotAllocator<Unit>{},
                                                          (size + sizeof(Unit) - 1) / sizeof(Unit));
  auto* const start = reinterpret_cast<std::byte*>(units.get());
  return {std::move(units), start};
}

SharedBytes copy_to_slot(ByteView bytes) {
  if (bytes.empty()) return {};
  std::shared_ptr<std::byte[]> memory = bytes_in_slot(bytes.size());
  const ByteView copy{memory.get(), bytes.size()};
  std::memcpy(memory.get(), bytes.data(), bytes.size());
  return {std::move(memory), copy};
}

}  // namespace towpath::detail
