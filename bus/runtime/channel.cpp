#include <algorithm>
#include <towpath/runtime/detail/channel_core.hpp>

#include "spin.hpp"

namespace towpath::detail {

/// Holds the mutex with both ends gated, so that nothing else changes the channel. On leaving, it
/// opens the ends that nobody needs watched, unlocks, and then wakes whoever was served.
class ChannelCore::Exclusive {
 public:
  explicit Exclusive(ChannelCore& channel) noexcept : channel_{channel} {
    for (Spin spin; !channel_.mutex_.try_lock();) {
      if (spin.again()) continue;
      channel_.mutex_.lock();
      break;
    }
    channel_.ring_.gate_back(true);
    channel_.ring_.gate_front(true);
  }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;

  ~Exclusive() {
    const bool notify = may_be_readable_ && std::exchange(channel_.watched_, false);
    const bool both = channel_.capacity() == 0 || !channel_.senders_.empty();
    channel_.ring_.gate_front(both || channel_.returned_count_ != 0);
    channel_.ring_.gate_back(both || !channel_.receivers_.empty() || channel_.watched_ ||
                             channel_.closed_);
    channel_.mutex_.unlock();
    wake_chain(served_);
    if (notify) channel_.readable_.notify_all();
  }

  void wake_later(Entry* chain) noexcept {
    for (*end_ = chain; *end_ != nullptr;) end_ = &(*end_)->next;
  }
  void may_be_readable() noexcept { may_be_readable_ = true; }

 private:
  ChannelCore& channel_;
  Entry* served_ = nullptr;
  Entry** end_ = &served_;
  bool may_be_readable_ = false;
};

void ChannelCore::write(Ring::Slot slot, void* from) noexcept {
  construct(slot.value(alignment_), from);
  slot.commit();
}

void ChannelCore::read(Ring::Slot slot, void* to) noexcept {
  deliver(to, slot.value(alignment_));
  destroy(slot.value(alignment_));
  slot.commit();
}

bool ChannelCore::pass_freely(Side side, void* value) noexcept {
  const Ring::Slot slot = side == Side::send ? ring_.claim_back() : ring_.claim_front();
  if (!slot) return false;
  side == Side::send ? write(slot, value) : read(slot, value);
  return true;
}

bool ChannelCore::is_gated(Side side) const noexcept {
  return side == Side::send ? ring_.back_gated() : ring_.front_gated() || closed();
}

bool ChannelCore::is_stuck(Side side) const noexcept {
  return ring_.size() == (side == Side::send ? capacity() : 0) && !is_gated(side);
}

Errc ChannelCore::send_locked(void* value, Exclusive& exclusive) noexcept {
  if (closed_) return Errc::closed;
  if (Entry* const receiver = receivers_.claim_first()) {
    deliver(receiver->value, value);
    exclusive.wake_later(receiver);
    return Errc::ok;
  }
  exclusive.may_be_readable();
  if (ring_.size() == ring_.capacity()) return Errc::timed_out;
  write(ring_.force_back(), value);
  return Errc::ok;
}

Errc ChannelCore::receive_locked(void* value, Exclusive& exclusive) noexcept {
  if (returned_count_ != 0) {
    deliver_returned(value);
    --returned_count_;
    return Errc::ok;
  }
  Entry* const sender = senders_.claim_first();
  if (ring_.size() != 0) {
    read(ring_.force_front(), value);
    if (sender != nullptr) write(ring_.force_back(), sender->value);
  } else if (sender != nullptr) {
    deliver(value, sender->value);
  } else {
    return closed_ ? Errc::closed : Errc::timed_out;
  }
  exclusive.wake_later(sender);
  return Errc::ok;
}

Errc ChannelCore::pass_locked(Side side, void* value, Entry* entry) {
  Exclusive exclusive{*this};
  const Errc outcome =
      side == Side::send ? send_locked(value, exclusive) : receive_locked(value, exclusive);
  if (outcome == Errc::timed_out && entry != nullptr) waiters(side).push_back(*entry);
  return outcome;
}

Errc ChannelCore::attempt(Side side, void* value) {
  if (pass_freely(side, value)) return Errc::ok;
  if (is_stuck(side)) return Errc::timed_out;
  if (pass_freely(side, value)) return Errc::ok;
  return pass_locked(side, value, nullptr);
}

Errc ChannelCore::attempt_or_queue(Side side, Entry& entry) {
  return pass_freely(side, entry.value) ? Errc::ok : pass_locked(side, entry.value, &entry);
}

Errc ChannelCore::transfer(Side side, void* value, const Wait& wait) {
  if (const bool stopped = wait.stop_token().stop_requested(); stopped || wait.is_try()) {
    const Errc outcome = attempt(side, value);
    return outcome == Errc::timed_out && stopped ? Errc::cancelled : outcome;
  }
  // A full channel has work for its receivers for a while. Following right behind them would take
  // away each cache line as they read it.
  if (side == Side::send && !is_gated(side)) {
    relax(static_cast<unsigned>(std::min<std::size_t>(capacity() / 4, 256)));
  }
  for (Spin spin; !is_gated(side) && spin.again();) {
    if (pass_freely(side, value)) return Errc::ok;
  }
  Sleeper sleeper;
  Entry entry{.waiter = &sleeper, .value = value};
  if (const Errc outcome = attempt_or_queue(side, entry); outcome != Errc::timed_out) {
    return outcome;
  }
  // With no buffer this is the only chance to meet the other side without a system call.
  for (Spin spin; capacity() == 0 && !sleeper.is_claimed() && spin.again();) {
  }
  const Errc ended = sleeper.sleep(wait.deadline(), wait.stop_token());
  if (ended == Errc::ok) return entry.outcome;
  withdraw(side, entry);
  return ended;
}

bool ChannelCore::enrol(Side side, Entry& entry) {
  Exclusive exclusive{*this};
  const bool is_send = side == Side::send;
  const bool has_partner = (is_send ? receivers_ : senders_).has_unclaimed_besides(*entry.waiter);
  if (closed_ || has_partner || (is_send ? ring_.size() < capacity() : size() != 0)) return false;
  waiters(side).push_back(entry);
  if (is_send) exclusive.may_be_readable();
  return true;
}

void ChannelCore::withdraw(Side side, Entry& entry) noexcept {
  const Exclusive exclusive{*this};
  waiters(side).remove(entry);
}

Poll ChannelCore::watch() {
  if (size() != 0) return Poll::ready;
  const Exclusive exclusive{*this};
  if (size() != 0 || !senders_.empty()) return Poll::ready;
  if (closed_) return Poll::ended;
  watched_ = true;
  return Poll::empty;
}

void ChannelCore::close() noexcept {
  Exclusive exclusive{*this};
  closed_ = true;
  exclusive.wake_later(senders_.claim_all(Errc::closed));
  exclusive.wake_later(receivers_.claim_all(Errc::closed));
  exclusive.may_be_readable();
}

void ChannelCore::put_back(std::size_t count, Function<void()> insert) {
  Exclusive exclusive{*this};
  insert();
  returned_count_ += count;
  while (returned_count_ != 0) {
    Entry* const receiver = receivers_.claim_first();
    if (receiver == nullptr) break;
    deliver_returned(receiver->value);
    --returned_count_;
    exclusive.wake_later(receiver);
  }
  exclusive.may_be_readable();
}

namespace {

class AsyncTransfer final : public Waiter {
 public:
  AsyncTransfer(FutureRef future, Function<void(Errc)> done) noexcept
      : future_{std::move(future)}, done_{std::move(done)} {}

  void wake() noexcept override { finish(entry.outcome); }
  void finish(Errc outcome) noexcept {
    const std::shared_ptr<AsyncTransfer> self = std::move(while_pending);
    done_(outcome);
  }

  Entry entry{.waiter = this};
  std::shared_ptr<AsyncTransfer> while_pending;

 private:
  FutureRef future_;
  Function<void(Errc)> done_;
};

}  // namespace

void transfer_async(std::shared_ptr<ChannelCore> channel, Side side, void* value, const Wait& wait,
                    const FutureRef& future, Function<void(Errc)> done) {
  if (wait.is_try() || wait.stop_token().stop_requested()) {
    return done(channel->transfer(side, value, wait));
  }
  const auto transfer = std::make_shared<AsyncTransfer>(future, std::move(done));
  transfer->entry.value = value;
  transfer->while_pending = transfer;
  const Errc outcome = channel->attempt_or_queue(side, transfer->entry);
  if (outcome != Errc::timed_out) return transfer->finish(outcome);
  // Held weakly: when the last handle goes, the channel ends what waits on it.
  future->interrupt_on(wait, [transfer, side, weak = std::weak_ptr{channel}](Errc why) {
    const std::shared_ptr<ChannelCore> held = weak.lock();
    if (!held || !transfer->claim()) return;
    held->withdraw(side, transfer->entry);
    transfer->finish(why);
  });
}

}  // namespace towpath::detail
