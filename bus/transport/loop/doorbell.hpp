#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "transport/loop/poller.hpp"

namespace towpath::transport {

using EndpointId = std::uint64_t;

/// How other threads get the polling thread's attention. It costs a system call only while that
/// thread sleeps. Nothing else is locked under its mutex, so it may be rung under any lock.
class Doorbell {
 public:
  /// An edge on this follows a ring that finds the thread asleep. It is never read.
  [[nodiscard]] int descriptor() const { return flag_.descriptor(); }

  void ring(EndpointId endpoint);
  void wake() noexcept;

  /// False if the polling thread has been called already, and so must not sleep.
  [[nodiscard]] bool fall_asleep();
  /// Replaces `rung` with the endpoints rung since the last time. True if `wake` was called.
  [[nodiscard]] bool get_up(std::vector<EndpointId>& rung);

 private:
  enum : unsigned { is_asleep = 1, is_rung = 2, is_woken = 4 };
  void rouse(unsigned why) noexcept;

  Flag flag_;
  std::atomic<unsigned> state_{0};
  std::mutex mutex_;  // guards the next
  std::vector<EndpointId> rung_;
};

/// Has one endpoint served. It may outlive the endpoint and the transport.
struct Bell {
  std::shared_ptr<Doorbell> doorbell;
  EndpointId endpoint = 0;

  void ring() const { doorbell->ring(endpoint); }
};

}  // namespace towpath::transport
