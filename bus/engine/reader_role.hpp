#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>
#include <towpath/runtime/detail/mutex.hpp>

#include "runtime/poll_source.hpp"
#include "transport/loop/reader_poller.hpp"

namespace towpath::detail {

class Engine;

/// Lets a thread that waits on a bus read its sockets in place of the I/O thread, which takes over
/// again whenever no thread has the role. It outlives its engine for as long as a sleeper refers to
/// it.
class ReaderRole final : public PollSource {
 public:
  [[nodiscard]] const std::shared_ptr<transport::ReaderPoller>& reader_poller() const noexcept {
    return reader_poller_;
  }
  /// Once, before any thread can take the role.
  void open(std::weak_ptr<Engine> engine) noexcept { engine_ = std::move(engine); }
  /// Returns when no thread has the role, or ever will again.
  void close();
  /// Counts the reasons for which only the I/O thread may read.
  void reserve(int change) noexcept;
  [[nodiscard]] bool is_reserved() const noexcept { return reservations_ != 0; }

  bool acquire(Time deadline) noexcept override;
  void watch(Time deadline) noexcept override;
  void release() noexcept override;
  void interrupt() noexcept override { reader_poller_->interrupt(); }

 private:
  const std::shared_ptr<transport::ReaderPoller> reader_poller_ =
      std::make_shared<transport::ReaderPoller>();
  std::weak_ptr<Engine> engine_;
  std::atomic<int> reservations_{0};
  std::atomic<std::thread::id> watcher_;

  Mutex taken_;  // held by the thread that has the role, from `acquire` to `release`
  std::shared_ptr<Engine> host_;  // that thread's
};

}  // namespace towpath::detail
