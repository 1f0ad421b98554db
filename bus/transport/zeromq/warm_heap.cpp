#include "transport/zeromq/warm_heap.hpp"

#include <cstdint>

#include "transport/zeromq/socket.hpp"

namespace towpath::transport {
namespace {

constexpr Duration warm_period = std::chrono::milliseconds{250};
/// The size and alignment of a glibc thread's heap.
constexpr std::uintptr_t heap_bytes = std::uintptr_t{64} << 20;

/// Addresses compare only within one heap. A stream's first parts are mapped one by one, elsewhere.
bool supersedes(const SharedBytes& part, const SharedBytes& held) {
  const auto address = reinterpret_cast<std::uintptr_t>(part.data());
  const auto held_address = reinterpret_cast<std::uintptr_t>(held.data());
  return address > held_address || address / heap_bytes != held_address / heap_bytes;
}

}  // namespace

void WarmHeap::note(std::span<const protocol::Packet> packets) {
  if (!highest_.empty() || !highest_before_.empty()) {
    if (const Time now = Clock::now(); now >= period_end_) {
      highest_before_ = std::move(highest_);
      highest_ = {};
      period_end_ = now + warm_period;
    }
  }
  for (const protocol::Packet& packet : packets) {
    for (const SharedBytes* part : {&packet.head, &packet.body}) {
      if (part->size() > zmq_batch_bytes && part->size() <= protocol::max_part_bytes &&
          supersedes(*part, highest_)) {
        highest_ = *part;
      }
    }
  }
}

}  // namespace towpath::transport
