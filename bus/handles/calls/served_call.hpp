#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <stop_token>
#include <thread>

#include "handles/calls/stream_end.hpp"

namespace towpath::detail {

/// A call at its server, with what tells the handler of a stop. Once it is answered it holds
/// nothing of the user's, so it may be destroyed under the engine's lock.
class ServedCall final : public protocol::Incall {
 public:
  Time started;
  Time answered;
  /// It was answered within its handler, and the worker that ran that passes the answer on.
  bool is_left_for_worker = false;
  std::shared_ptr<SharedPipe> shared_pipe;

  /// True for the first caller, who then fills in the reply and gives the call to its server.
  [[nodiscard]] bool claim_answer();
  [[nodiscard]] bool is_answered() const noexcept { return is_answered_; }

  /// True if someone is listening, and `tell_of_stop` must follow, outside all locks.
  [[nodiscard]] bool mark_stopped() noexcept;
  void tell_of_stop();
  [[nodiscard]] bool is_stopped() const noexcept { return is_stopped_; }

  // See `CallContext`.
  [[nodiscard]] std::stop_token stop_token();
  void on_cancel(Job callback);
  void clear_on_cancel();
  void set_reply_headers(SharedBytes block);
  [[nodiscard]] SharedBytes unsent_reply_headers();

 private:
  /// What most calls never need.
  struct Extras {
    std::stop_source stop;
    Job on_cancel;
    std::thread::id calling_back;
    std::condition_variable_any called_back;
    SharedBytes reply_headers;
  };
  /// Whoever uses it reads the other two flags afterwards, and whoever sets one of those reads
  /// `has_extras_` afterwards, so at least one sees the other.
  Extras& extras() TOWPATH_REQUIRES(mutex_);

  std::atomic<bool> is_answered_{false};
  std::atomic<bool> is_stopped_{false};
  std::atomic<bool> has_extras_{false};
  Mutex mutex_;
  std::unique_ptr<Extras> extras_ TOWPATH_GUARDED_BY(mutex_);
};

}  // namespace towpath::detail
