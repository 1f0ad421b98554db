#include "transport/warm_heap.hpp"

#include <functional>

#include "transport/socket.hpp"

namespace towpath::transport {
namespace {

constexpr Duration warm_period = std::chrono::milliseconds{250};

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
          std::greater{}(part->data(), highest_.data())) {
        highest_ = *part;
      }
    }
  }
}

}  // namespace towpath::transport
