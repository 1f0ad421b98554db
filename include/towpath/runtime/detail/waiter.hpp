#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <towpath/core/error.hpp>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/detail/mutex.hpp>

// The protocol under every wait. A `Waiter` is one waiting call, with an `Entry` in the list of
// each thing that could end it. Exactly one party wins the waiter's `claim`: one of those things,
// a timeout or a stop. A winner other than the owner marks its entry chosen, hands over any value,
// unlocks, and calls `wake` as its last touch. The owner removes every entry that was not chosen.
// A signal's standing entries are in no such list, and stay.

namespace towpath::detail {

class Waiter {
 public:
  Waiter() = default;
  Waiter(const Waiter&) = delete;
  Waiter& operator=(const Waiter&) = delete;

  [[nodiscard]] bool claim() noexcept { return !claimed_.exchange(true); }
  [[nodiscard]] bool is_claimed() const noexcept { return claimed_.load(); }
  virtual void wake() noexcept = 0;

 protected:
  ~Waiter() = default;
  /// Makes it claimable again. It must be in no `WaitList`.
  void rearm() noexcept { claimed_.store(false); }

 private:
  std::atomic<bool> claimed_{false};
};

struct Entry {
  Waiter* waiter = nullptr;
  void* value = nullptr;  ///< What a sender offers, or where a receiver wants it.
  Errc outcome = Errc::ok;
  bool chosen = false;
  bool linked = false;
  Entry* previous = nullptr;
  Entry* next = nullptr;
};

/// Entries in order of arrival. Its owner's mutex guards it.
class WaitList {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }
  void push_back(Entry& entry) noexcept;
  void push_front(Entry& entry) noexcept;
  /// Harmless if the entry has left.
  void remove(Entry& entry) noexcept;
  [[nodiscard]] bool has_unclaimed_besides(const Waiter& waiter) const noexcept;

  /// Removes entries until it wins one's waiter, and returns that one, or null.
  [[nodiscard]] Entry* claim_first() noexcept;
  /// Empties the list and returns the entries that it won, as a chain for `wake_chain`.
  [[nodiscard]] Entry* claim_all(Errc outcome = Errc::ok) noexcept;

 private:
  Entry* first_ = nullptr;
  Entry* last_ = nullptr;
};

/// Wakes what `claim_first` or `claim_all` returned. No lock may be held.
void wake_chain(Entry* chain) noexcept;

class PollSource;

/// A waiter that blocks its thread, once.
class Sleeper final : public Waiter {
 public:
  Sleeper() = default;
  /// Watches `source`, if it can, before it sleeps.
  explicit Sleeper(std::weak_ptr<PollSource> source) noexcept : poll_source_{std::move(source)} {}

  /// `ok` when another party won the claim; `timed_out` or `cancelled` when none can any more.
  [[nodiscard]] Errc sleep(Time deadline = Time::max(), const std::stop_token& stop = {}) noexcept;
  void wake() noexcept override;

 private:
  enum : std::uint32_t { awake, watching, asleep, woken };
  bool change(std::uint32_t from, std::uint32_t to) noexcept {
    return state_.compare_exchange_strong(from, to);
  }
  void poll_for_work(Time deadline) noexcept;
  bool sleep_until(Time deadline) noexcept;

  const std::weak_ptr<PollSource> poll_source_;
  std::atomic<std::uint32_t> state_{awake};
};

}  // namespace towpath::detail
