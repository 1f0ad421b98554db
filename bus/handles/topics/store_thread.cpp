#include "handles/topics/store_thread.hpp"

#include "runtime/thread.hpp"
#include "transport/resources.hpp"

namespace towpath::detail {

StoreThread::StoreThread(std::unique_ptr<store::Store> store, Function<void(Exchange&)> exchange)
    : store_{std::move(store)}, on_exchange_{std::move(exchange)} {
  try {
    thread_ = start_thread("towpath-store", [this] { serve(); });
  } catch (const std::system_error&) {
    transport::thread_shortage().raise();
  }
}

// The thread is still there only if the publisher's constructor has thrown.
StoreThread::~StoreThread() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock{mutex_};
    is_abandoned_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void StoreThread::wake() {
  {
    const std::lock_guard lock{mutex_};
    if (std::exchange(is_woken_, true)) return;
  }
  woken_.notify_one();
}

void StoreThread::serve() {
  while (!exchange_.is_over) {
    if (exchange_.job) {
      exchange_.result = store_->run(*std::exchange(exchange_.job, std::nullopt));
    }
    {
      std::unique_lock lock{mutex_};
      woken_.wait(lock, [this] { return exchange_.result || is_woken_ || is_abandoned_; });
      if (is_abandoned_) return;
      is_woken_ = false;
    }
    on_exchange_(exchange_);
  }
}

void StoreThread::finish(std::shared_ptr<void> owner) {
  wake();
  if (thread_.get_id() == std::this_thread::get_id()) {
    static thread_local std::shared_ptr<void> kept_until_the_end;
    kept_until_the_end = std::move(owner);
    serve();
    thread_.detach();
  } else {
    thread_.join();
  }
  store_.reset();
}

}  // namespace towpath::detail
