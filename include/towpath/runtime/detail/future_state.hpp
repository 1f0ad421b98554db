#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/detail/waiter.hpp>
#include <towpath/runtime/executor.hpp>
#include <towpath/runtime/future_times.hpp>
#include <vector>

namespace towpath::detail {

class FutureRef;

/// Memory for small objects that come and go by the hundred, such as calls, which is more than
/// `malloc` keeps at hand. Each thread keeps up to 512 KiB of what it has returned.
[[nodiscard]] void* take_slot(std::size_t size);
void return_slot(void* slot, std::size_t size) noexcept;

/// What futures of every type share: one allocation, with the rarely used parts in a second.
///
/// Work that the library runs (a task, a continuation, a coroutine) advances in *steps*. A step is
/// offered once, may wait for *inputs*, and is taken by exactly one of: its job on the executor, a
/// worker of that pool that is waiting for this future, or whatever discards it.
class FutureCore {
 public:
  /// References are counted in one word. A reader is a handle that can lead to the value.
  static constexpr std::uint64_t keeper = 1;
  static constexpr std::uint64_t reader = std::uint64_t{1} << 32;
  using Step = std::uint32_t;

  /// Starts with one reader.
  FutureCore() noexcept = default;
  FutureCore(const FutureCore&) = delete;
  FutureCore& operator=(const FutureCore&) = delete;

  void retain(std::uint64_t kind) noexcept {
    references_.fetch_add(kind, std::memory_order_relaxed);
  }
  void release(std::uint64_t kind) noexcept {
    if (kind == reader && has(is_returnable)) [[unlikely]] {
      return release_returnable();
    }
    if (references_.fetch_sub(kind, std::memory_order_acq_rel) == kind) destroy();
  }
  [[nodiscard]] bool has_one_reader() const noexcept { return references_.load() < 2 * reader; }

  [[nodiscard]] bool ready() const noexcept { return has(is_ready); }
  [[nodiscard]] bool is_resolving() const noexcept { return has(is_claimed); }
  [[nodiscard]] bool cancel_requested() const noexcept { return has(is_cancelled); }
  /// Says that the program has had its chance at the result.
  void mark_seen() noexcept {
    if (has(is_returnable)) set(is_read);
  }
  /// Only once ready. An error counts as read.
  [[nodiscard]] virtual Status status() noexcept = 0;
  virtual bool fail(Error error) noexcept = 0;

  /// `ok` once ready, or how the wait ended.
  [[nodiscard]] Errc wait(const Wait& wait) {
    return (flags_.load() & (is_ready | has_thread)) == is_ready ? Errc::ok : wait_slowly(wait);
  }
  /// False, with nothing added, once ready.
  [[nodiscard]] bool add(Entry& entry) noexcept;
  void remove(Entry& entry) noexcept;
  /// Runs `callback` on the resolving thread, or at once.
  void when_ready(Job callback);

  void cancel() noexcept;
  void on_cancel(Job callback);
  [[nodiscard]] std::stop_token stop_token();
  /// Calls `interrupt`, perhaps more than once, on a cancel or when `wait` ends, until resolved.
  void interrupt_on(const Wait& wait, Function<void(Errc)> interrupt);

  bool on_finish(Function<Status()> hook);
  void bind(std::thread thread);
  void record_times();
  void mark_started();
  [[nodiscard]] FutureTimes times();

  /// Offers a step and queues it. Waits for room in the queue if `room` is given.
  void schedule(ExecutorCore& executor, const Wait* room);
  /// Offers a step, and queues it when `input` is ready.
  void schedule_after(FutureRef input, AnyExecutor executor);
  /// Says what a cancel should reach, and what a waiting worker should help with: all the inputs,
  /// or, if `any` is enough, one.
  void depend_on(std::vector<FutureRef> inputs, bool any = false);
  void run_step(Step step) noexcept;
  void discard_step(Step step, Error why) noexcept;

 protected:
  enum Flag : std::uint32_t {
    is_claimed = 1,
    is_ready = 2,
    is_watched = 4,  // resolving must take the mutex
    is_cancelled = 8,
    is_read = 16,
    is_taken = 32,
    has_thread = 64,
    has_hook = 128,
    is_timed = 256,
    is_remote = 512,       // the result comes through a bus, whose sockets a waiter may read itself
    is_returnable = 1024,  // see `ReturnableState`
  };

  virtual ~FutureCore();
  /// Only while no other thread knows of this future.
  void start_with(Flag flag) noexcept { flags_.store(flag, std::memory_order_relaxed); }
  [[nodiscard]] bool has(Flag flag) const noexcept { return (flags_.load() & flag) != 0; }
  /// True for the first caller.
  bool set(Flag flag) noexcept { return (flags_.fetch_or(flag) & flag) == 0; }
  Status run_finish_hook() noexcept;
  void note_failure(const Error& error) noexcept;
  /// May destroy this object, by way of a waiter.
  void publish() noexcept;
  [[nodiscard]] static Error already_taken();

  /// Where the cancel callback is kept, under the mutex. Null if there is none and not `needed`.
  virtual Job* cancel_callback(bool needed);
  /// Told of the first cancel, outside the mutex.
  virtual void on_cancelled() noexcept {}
  /// Runs a step.
  virtual void execute() noexcept {}
  /// Destroys the work instead of running it, then fails.
  virtual void discard(Error why) noexcept { fail(std::move(why)); }

 private:
  struct Extras;
  Extras& extras();
  void destroy() noexcept;
  void release_returnable() noexcept;
  Errc wait_slowly(const Wait& wait);
  Errc sleep(Time deadline, const std::stop_token& stop);
  void assist(Time deadline, const std::stop_token& stop);
  void join_bound_thread();
  Job take_cancel_callback();
  bool take_step(Step step) noexcept { return step_.compare_exchange_strong(step, step + 1); }
  void post_step(ExecutorCore& executor, Step step, const Wait* room) noexcept;

  std::atomic<std::uint64_t> references_{reader};
  std::atomic<std::uint32_t> flags_{0};
  std::atomic<Step> step_{0};  // odd while one is on offer

  Mutex mutex_;                             // guards the rest
  const ExecutorCore* executor_ = nullptr;  // only ever compared
  WaitList waiters_;
  Extras* extras_ = nullptr;
};

/// Keeps a future's state alive, without a right to its value.
class FutureRef {
 public:
  FutureRef() noexcept = default;
  explicit FutureRef(FutureCore* core) noexcept : core_{core} {
    if (core_ != nullptr) core_->retain(FutureCore::keeper);
  }
  FutureRef(const FutureRef& other) noexcept : FutureRef{other.core_} {}
  FutureRef(FutureRef&& other) noexcept : core_{std::exchange(other.core_, nullptr)} {}
  FutureRef& operator=(FutureRef other) noexcept {
    std::swap(core_, other.core_);
    return *this;
  }
  ~FutureRef() {
    if (core_ != nullptr) core_->release(FutureCore::keeper);
  }

  explicit operator bool() const noexcept { return core_ != nullptr; }
  FutureCore* operator->() const noexcept { return core_; }

 private:
  FutureCore* core_ = nullptr;
};

/// Like `is_copy_constructible`, which is true even of a container of move-only values.
template <typename T>
struct Copyable : std::bool_constant<std::is_void_v<T> || std::is_copy_constructible_v<T>> {};
template <typename T>
  requires requires { typename T::allocator_type; } && (!std::same_as<T, typename T::value_type>)
struct Copyable<T>
    : std::conjunction<std::is_copy_constructible<T>, Copyable<typename T::value_type>> {};
template <typename T>
struct Copyable<std::optional<T>> : Copyable<T> {};
template <typename A, typename B>
struct Copyable<std::pair<A, B>> : std::conjunction<Copyable<A>, Copyable<B>> {};
template <typename... Ts>
struct Copyable<std::tuple<Ts...>> : std::conjunction<Copyable<Ts>...> {};

template <typename T>
class FutureState : public FutureCore {
 public:
  /// Only the first call builds a result from `args`, and returns true.
  template <typename... Args>
  bool resolve(Args&&... args) noexcept {
    if (!set(is_claimed)) return false;
    try {
      result_.emplace(std::forward<Args>(args)...);
    } catch (...) {
      result_.emplace(Error::from_exception(std::current_exception()));
    }
    if (has(has_hook)) {
      if (Status verdict = run_finish_hook(); !verdict) result_.emplace(std::move(verdict).error());
    }
    if (!result_->has_value()) note_failure(result_->error());
    publish();
    return true;
  }
  bool fail(Error error) noexcept final { return resolve(std::move(error)); }

  Status status() noexcept final {
    if (result_->has_value()) return {};
    return peek().error();
  }
  [[nodiscard]] const Result<T>& peek() noexcept {
    if (!result_->has_value() || has(is_returnable)) set(is_read);
    return *result_;
  }
  /// For the finish hook, whose look does not count as reading.
  [[nodiscard]] const Result<T>& proposed() const noexcept { return *result_; }

  /// A copy, unless nobody else can ask or there can be no copy. `last` says that the caller's
  /// handle will not ask again.
  Result<T> read(bool last) {
    if (!result_->has_value()) return peek().error();
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      if constexpr (Copyable<T>::value) {
        if (!last || !has_one_reader()) {
          mark_seen();
          return has(is_taken) ? Result<T>{already_taken()} : Result<T>{std::in_place, **result_};
        }
      }
      if (!set(is_taken)) return already_taken();
      return Result<T>{std::in_place, std::move(**result_)};
    }
  }

 protected:
  /// Only when no other thread can reach this. Null if there is no value, or a reader saw it.
  [[nodiscard]] auto* unseen_value() noexcept {
    const bool is_unseen = ready() && result_->has_value() && !has(is_read) && !has(is_taken);
    return is_unseen ? std::addressof(**result_) : nullptr;
  }

 private:
  std::optional<Result<T>> result_;
};

/// For a value that is taken out of a queue, and must not be lost with its future. Dropping the
/// last reader cancels the wait, and a value that nobody saw is given back.
template <typename T>
class ReturnableState final : public FutureState<T> {
 public:
  explicit ReturnableState(Function<void(T&&)> give_back) noexcept
      : give_back_{std::move(give_back)} {
    this->start_with(FutureCore::is_returnable);
  }

 private:
  ~ReturnableState() override {
    if (T* const value = this->unseen_value()) give_back_(std::move(*value));
  }

  Function<void(T&&)> give_back_;
};

/// A promise's state has room for a cancel callback, so that setting one allocates nothing.
template <typename T>
class PromiseState final : public FutureState<T> {
  Job* cancel_callback(bool /*needed*/) override { return &on_cancel_; }

  Job on_cancel_;
};

}  // namespace towpath::detail
