#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <towpath/codecs/detail/buffers.hpp>
#include <towpath/runtime/future.hpp>

namespace towpath::detail {

/// One read or write, which resolves a promise.
class StreamOperation {
 public:
  virtual ~StreamOperation() = default;

 private:
  friend class Strand;

  /// Does what can be done without waiting. True if that resolved the promise.
  virtual bool attempt() = 0;
  virtual void fail(Error error) = 0;

  // Guarded by the strand's mutex.
  Errc ended_ = Errc::ok;      // why it may wait no longer
  bool is_withdrawn_ = false;  // and may not even be attempted
  Future<void> timer_;
};

/// Runs a stream's operations in order on the I/O pool. While the descriptor is not ready it holds
/// no thread of its own, so any number of idle streams leave the pool free.
///
/// Invariant: only the one running job attempts, fails or removes an operation.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  enum class Direction : std::uint8_t { read, write };

  /// For a stream whose operations always finish in one attempt.
  Strand() = default;
  /// Keeps a duplicate of `descriptor`; throws if there can be none.
  Strand(int descriptor, Direction direction);
  Strand(const Strand&) = delete;
  Strand& operator=(const Strand&) = delete;
  ~Strand();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] Direction direction() const noexcept { return direction_; }

  /// Queues `operation`, whose member `promise` the returned future belongs to.
  template <typename Operation>
  auto start(std::shared_ptr<Operation> operation, const Wait& wait) {
    auto future = operation->promise.future();
    on_cancel(operation->promise, canceller(operation));
    enqueue(std::move(operation), wait);
    return future;
  }

  /// Ends all queued and later operations with `closed`.
  void close() noexcept;
  /// Has the first operation attempted again.
  void wake() noexcept;
  /// The same, also if it is being attempted now.
  void retry() noexcept;

 private:
  using Handle = std::shared_ptr<StreamOperation>;
  enum class State : std::uint8_t { idle, running, parked };

  Job canceller(const Handle& operation);
  void enqueue(Handle operation, const Wait& wait);
  void end(StreamOperation& operation, Errc why, bool withdraw);
  void post();
  void run();
  bool step();
  bool fail_ended(std::unique_lock<std::mutex>& lock);

  int descriptor_ = -1;
  Direction direction_ = Direction::read;

  std::mutex mutex_;
  std::deque<Handle> queue_;
  State state_ = State::idle;
  bool has_ended_ = false;  // some queued operation may have
  bool must_retry_ = false;
  bool is_closed_ = false;
};

}  // namespace towpath::detail
