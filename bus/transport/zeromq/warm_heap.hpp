#pragma once

#include <span>
#include <towpath/core/wait.hpp>

#include "protocol/link.hpp"

namespace towpath::transport {

/// Keeps the pages that received parts lie in from going back to the system between parts.
///
/// libzmq takes each large part from `malloc`, and cannot be given a buffer. glibc returns the free
/// top of a heap at once, so a stream would pay a fault for every page: a fifth of its CPU. Holding
/// on to the highest recent part leaves all below it for reuse, and changes no setting of the
/// allocator. The part is let go soon after the stream ends.
class WarmHeap {
 public:
  /// For all that a socket receives, small packets too.
  void note(std::span<const protocol::Packet> packets);

 private:
  SharedBytes highest_;
  SharedBytes highest_before_;  // of the last period
  Time period_end_;
};

}  // namespace towpath::transport
