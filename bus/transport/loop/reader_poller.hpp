#pragma once

#include <cstdint>
#include <vector>

#include "transport/loop/poller.hpp"
#include "transport/shm/ring_watch.hpp"

namespace towpath::transport {

/// Where a second thread can wait for a transport's packets. While it does, they wake it and not
/// the polling thread; so after each `wait` it must call `Transport::serve_reader`.
class ReaderPoller {
 public:
  ReaderPoller() { poller_.add(flag_.descriptor(), 0, Poller::Trigger::edge); }

  /// One thread at a time. It may end up to a millisecond before `deadline`.
  void wait(Time deadline) {
    if (!tokens_.empty() || rings_.spin(tokens_)) return;
    poller_.wait(deadline, tokens_);
    rings_.on_woken();
  }
  /// Ends the current or next `wait`, from any thread.
  void interrupt() noexcept {
    if (!rings_.stop()) flag_.raise();
  }

 private:
  friend class Endpoint;
  friend class Loop;

  Flag flag_;
  Poller poller_;
  shm::RingWatch rings_;
  std::vector<std::uint64_t> tokens_;  // before a wait, those of endpoints that were postponed
};

}  // namespace towpath::transport
