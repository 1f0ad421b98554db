#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/vigil.hpp"
#include "transport/lookout.hpp"

namespace towpath::detail {

class Engine;

/// Lets a thread that waits on a bus read its sockets in place of the I/O thread, which takes over
/// again whenever the seat is empty. It outlives its engine for as long as a sleeper refers to it.
class IntakeSeat final : public Vigil {
 public:
  [[nodiscard]] const std::shared_ptr<transport::Lookout>& lookout() const noexcept {
    return lookout_;
  }
  /// Once, before any thread can sit.
  void open(std::weak_ptr<Engine> engine) noexcept { engine_ = std::move(engine); }
  /// Returns when nobody sits, or ever will.
  void close();
  /// Counts the reasons for which only the I/O thread may read.
  void reserve(int change) noexcept;
  [[nodiscard]] bool is_reserved() const noexcept { return reservations_ != 0; }

  bool sit(Time deadline) noexcept override;
  void watch(Time deadline) noexcept override;
  void rise() noexcept override;
  void interrupt() noexcept override { lookout_->interrupt(); }

 private:
  const std::shared_ptr<transport::Lookout> lookout_ = std::make_shared<transport::Lookout>();
  std::weak_ptr<Engine> engine_;
  std::atomic<int> reservations_{0};
  std::atomic<std::thread::id> watcher_;

  std::mutex taken_;  // by whoever sits; guards the rest
  std::shared_ptr<Engine> host_;
};

}  // namespace towpath::detail
