#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <towpath/core/function.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/detail/access.hpp>
#include <towpath/runtime/detail/waiter.hpp>
#include <towpath/runtime/future.hpp>
#include <type_traits>
#include <vector>

namespace towpath::detail {

/// Says "look again" about some state kept elsewhere. Change the state, unlock, then notify.
/// To wait: `prepare`, look at the state, then `add`, which refuses if a notice came in between.
class Signal {
 public:
  using Key = std::uint64_t;

  /// Wakes everything that waits. Runs no user code other than an executor's `post`.
  void notify_all() noexcept {
    if ((ordered_load() & armed) != 0) wake_all();
  }

  [[nodiscard]] Key prepare() noexcept { return state_.fetch_or(armed) | armed; }
  [[nodiscard]] bool add(Entry& entry, Key key) noexcept;
  void remove(Entry& entry) noexcept;

  /// For a waiter that waits again and again: its entry stays, and a notice wakes it if it can be
  /// claimed. In place of `add`, it becomes claimable and then asks `is_current`.
  void add_standing(Entry& entry);
  void remove_standing(Entry& entry) noexcept;
  [[nodiscard]] bool is_current(Key key) const noexcept { return state_.load() == key; }

 private:
  static constexpr Key armed = 1;

  // Either this load sees a waiter's `prepare`, or that waiter sees the notifier's change.
  Key ordered_load() noexcept {
#ifdef __SANITIZE_THREAD__
    return state_.fetch_add(0);  // the sanitizer does not model fences
#else
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return state_.load(std::memory_order_relaxed);
#endif
  }
  void wake_all() noexcept;

  std::atomic<Key> state_{0};  // odd when someone has prepared; each notice then adds one
  Mutex mutex_;
  WaitList waiters_ TOWPATH_GUARDED_BY(mutex_);
  std::vector<Entry*> standing_ TOWPATH_GUARDED_BY(mutex_);
};

/// Repeats `attempt` at each notice until it is true, or gives `timed_out` or `cancelled`.
[[nodiscard]] Errc retry(Signal& signal, const Wait& wait, Function<bool()> attempt);
/// The same on the service thread. `attempt` resolves `future`; an end of the wait fails it.
void retry_async(std::shared_ptr<Signal> signal, const Wait& wait, FutureRef future,
                 Function<bool()> attempt);

template <typename Attempt>
using Attempted = typename std::invoke_result_t<Attempt&>::value_type;

/// Calls `attempt`, which returns `std::optional<Result<V>>`, until it has an answer.
template <typename Attempt>
Attempted<Attempt> await(Signal& signal, const Wait& wait, Attempt attempt) {
  std::optional<Attempted<Attempt>> answer = attempt();
  if (!answer) {
    const Errc ended = retry(signal, wait, [&] {
      auto next = attempt();
      if (next) answer.emplace(std::move(*next));
      return answer.has_value();
    });
    if (ended != Errc::ok) return ended;
  }
  return std::move(*answer);
}

/// The same without holding a thread. The first attempt is made here; later ones, which must not
/// block, on the service thread.
template <typename Attempt, typename V = typename Attempted<Attempt>::value_type>
Future<V> await_async(std::shared_ptr<Signal> signal, Wait wait, Attempt attempt) {
  if (auto answer = attempt()) return ready_future(std::move(*answer));
  auto* state = new FutureState<V>;
  Future<V> future = adopt(state);
  retry_async(std::move(signal), wait, FutureRef{state},
              [state, attempt = std::move(attempt)]() mutable {
                auto answer = attempt();
                if (answer) state->resolve(std::move(*answer));
                return answer.has_value();
              });
  return future;
}

}  // namespace towpath::detail
