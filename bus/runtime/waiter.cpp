#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <towpath/runtime/detail/waiter.hpp>

#include "poll_source.hpp"

namespace towpath::detail {

void WaitList::push_back(Entry& entry) noexcept {
  entry.linked = true;
  entry.previous = last_;
  entry.next = nullptr;
  (last_ != nullptr ? last_->next : first_) = &entry;
  last_ = &entry;
}

void WaitList::push_front(Entry& entry) noexcept {
  entry.linked = true;
  entry.previous = nullptr;
  entry.next = first_;
  (first_ != nullptr ? first_->previous : last_) = &entry;
  first_ = &entry;
}

void WaitList::remove(Entry& entry) noexcept {
  if (!entry.linked) return;
  (entry.previous != nullptr ? entry.previous->next : first_) = entry.next;
  (entry.next != nullptr ? entry.next->previous : last_) = entry.previous;
  entry.linked = false;
  entry.next = nullptr;
}

bool WaitList::has_unclaimed_besides(const Waiter& waiter) const noexcept {
  for (const Entry* entry = first_; entry != nullptr; entry = entry->next) {
    if (entry->waiter != &waiter && !entry->waiter->is_claimed()) return true;
  }
  return false;
}

Entry* WaitList::claim_first() noexcept {
  while (Entry* const entry = first_) {
    remove(*entry);
    if (entry->waiter->claim()) {
      entry->chosen = true;
      return entry;
    }
  }
  return nullptr;
}

Entry* WaitList::claim_all(Errc outcome) noexcept {
  Entry* chain = nullptr;
  Entry** end = &chain;
  while (Entry* const entry = claim_first()) {
    entry->outcome = outcome;
    *end = entry;
    end = &entry->next;
  }
  return chain;
}

void wake_chain(Entry* chain) noexcept {
  while (chain != nullptr) std::exchange(chain, chain->next)->waiter->wake();
}

Errc Sleeper::sleep(Time deadline, const std::stop_token& stop) noexcept {
  Errc outcome = Errc::ok;
  const std::stop_callback on_stop{stop, [&] {
                                     if (!claim()) return;
                                     outcome = Errc::cancelled;
                                     wake();
                                   }};
  poll_for_work(deadline);
  if (!sleep_until(deadline)) {
    if (claim()) return Errc::timed_out;
    sleep_until(Time::max());  // the winner is about to wake us
  }
  return outcome;
}

void Sleeper::poll_for_work(Time deadline) noexcept {
  // After this many rounds the input is evidently for other threads, so let one of them read it.
  constexpr int most_rounds = 4;
  const std::shared_ptr<PollSource> source = poll_source_.lock();
  if (!source) return;
  for (int round = 0; round < most_rounds && state_ == awake && source->acquire(deadline);
       ++round) {
    if (change(awake, watching)) {
      source->watch(deadline);
      change(watching, awake);
    }
    source->release();
  }
}

// The deadline is absolute, so a signal neither shortens nor restarts the wait.
bool Sleeper::sleep_until(Time deadline) noexcept {
  const bool is_limited = deadline != Time::max();
  const auto seconds = std::chrono::floor<std::chrono::seconds>(deadline.time_since_epoch());
  timespec limit{};
  limit.tv_sec = seconds.count();
  limit.tv_nsec = std::chrono::nanoseconds{deadline.time_since_epoch() - seconds}.count();

  change(awake, asleep);
  while (state_.load() != woken) {
    if (is_limited && Clock::now() >= deadline) return false;
    syscall(SYS_futex, &state_, FUTEX_WAIT_BITSET_PRIVATE, asleep, is_limited ? &limit : nullptr,
            nullptr, FUTEX_BITSET_MATCH_ANY);
  }
  return true;
}

// The sleeper may be gone by the system call, which only uses its address as a name.
void Sleeper::wake() noexcept {
  void* const address = &state_;
  const std::shared_ptr<PollSource> source = poll_source_.lock();
  const std::uint32_t was = state_.exchange(woken);
  if (was == asleep) syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, 1);
  if (was == watching) source->interrupt();
}

}  // namespace towpath::detail
