#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "store/store.hpp"

namespace towpath::detail {

/// Runs a store's jobs, one after another and away from the bus's lock.
class StoreThread {
 public:
  /// What the thread does between jobs. It takes the result, if there is one, and leaves the next
  /// job; and says whether any more can come.
  struct Exchange {
    std::optional<protocol::StoreResult> result;
    std::optional<protocol::StoreJob> job;
    bool is_over = false;
  };

  /// It calls nothing before the first `wake`.
  StoreThread(std::unique_ptr<store::Store> store, Function<void(Exchange&)> exchange);
  ~StoreThread();
  StoreThread(const StoreThread&) = delete;
  StoreThread& operator=(const StoreThread&) = delete;

  [[nodiscard]] store::Store& store() const noexcept { return *store_; }
  /// There may be a job. From any thread, with any lock.
  void wake();
  /// Waits for the last job, and lets go of the folder. Once, without the bus's lock. The thread
  /// itself may call it from within an exchange, and then keeps `owner` alive until it ends.
  void finish(std::shared_ptr<void> owner);

 private:
  void serve();

  std::unique_ptr<store::Store> store_;
  Function<void(Exchange&)> on_exchange_;
  Exchange exchange_;

  std::mutex mutex_;
  std::condition_variable woken_;
  bool is_woken_ = false;
  bool is_abandoned_ = false;
  std::thread thread_;
};

}  // namespace towpath::detail
