#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <towpath/runtime/detail/ring.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/source.hpp>
#include <towpath/runtime/detail/waiter.hpp>
#include <vector>

namespace towpath::detail {

enum class Side : bool { send, receive };

/// A channel of any type. While nobody waits, values pass through the ring with no lock. Whoever
/// must wait gates the ring, so that the other side takes the mutex and serves the waiter directly.
///
/// With the mutex free: receivers wait only if nothing is held, senders only if the ring is full,
/// and each kind is served in order of arrival. A sender's `void*` is a `T`, moved from only on
/// success; a receiver's is a `std::optional<T>`.
class ChannelCore : public std::enable_shared_from_this<ChannelCore> {
 public:
  ChannelCore(std::size_t capacity, std::size_t value_size, std::size_t alignment)
      : ring_{capacity, value_size, alignment}, alignment_{alignment} {}
  virtual ~ChannelCore() = default;

  /// Sends or receives if that needs no lock. Unlike the rest, it needs no hold on the channel.
  [[nodiscard]] bool pass_freely(Side side, void* value) noexcept;
  /// Whether it is plain, without disturbing the other side, that an attempt would fail.
  [[nodiscard]] bool is_stuck(Side side) const noexcept;
  /// Sends or receives, waiting as told.
  [[nodiscard]] Errc transfer(Side side, void* value, const Wait& wait);
  /// The same, but `timed_out` at once rather than wait.
  [[nodiscard]] Errc attempt(Side side, void* value);
  /// The same, but queues `entry` if it gives `timed_out`. Nothing else may claim its waiter yet.
  [[nodiscard]] Errc attempt_or_queue(Side side, Entry& entry);
  /// Queues `entry`, unless an attempt might now succeed.
  [[nodiscard]] bool enrol(Side side, Entry& entry);
  void withdraw(Side side, Entry& entry) noexcept;

  /// Whether a receive would find anything. If not, `readable` is notified when one might.
  [[nodiscard]] Poll watch();
  [[nodiscard]] Signal& readable() noexcept { return readable_; }

  void close() noexcept;
  [[nodiscard]] bool closed() const noexcept { return closed_.load(); }
  [[nodiscard]] std::size_t size() const noexcept { return ring_.size() + returned_count_.load(); }
  [[nodiscard]] std::size_t capacity() const noexcept { return ring_.capacity(); }

 protected:
  /// Calls `insert` under the mutex, which adds `count` returned values, and serves receivers.
  void put_back(std::size_t count, Function<void()> insert);

  Ring ring_;

 private:
  class Exclusive;
  virtual void construct(void* slot, void* from) noexcept = 0;
  virtual void deliver(void* to, void* from) noexcept = 0;
  virtual void destroy(void* slot) noexcept = 0;
  virtual void deliver_returned(void* to) noexcept = 0;

  [[nodiscard]] bool is_gated(Side side) const noexcept;
  Errc pass_locked(Side side, void* value, Entry* entry);
  Errc send_locked(void* value, Exclusive& exclusive) noexcept;
  Errc receive_locked(void* value, Exclusive& exclusive) noexcept;
  void write(Ring::Slot slot, void* from) noexcept;
  void read(Ring::Slot slot, void* to) noexcept;
  WaitList& waiters(Side side) noexcept { return side == Side::send ? senders_ : receivers_; }

  std::size_t alignment_;
  Signal readable_;
  std::mutex mutex_;  // guards the gates and what follows; the atomics may be read without it
  WaitList senders_;
  WaitList receivers_;
  bool watched_ = false;
  std::atomic<bool> closed_{false};
  std::atomic<std::size_t> returned_count_{0};
};

template <typename T>
class ChannelState final : public ChannelCore {
 public:
  explicit ChannelState(std::size_t capacity) : ChannelCore{capacity, sizeof(T), alignof(T)} {}
  ~ChannelState() override {
    close();  // ends any asynchronous call that still waits
    ring_.gate_front(true);
    while (ring_.size() != 0) destroy(ring_.force_front().value(alignof(T)));
  }

  // The commit is the last touch of the channel, so the other side may then destroy it.
  bool push(T& value) noexcept {
    const Ring::Slot slot = ring_.claim_back();
    if (!slot) return false;
    construct(slot.value(alignof(T)), std::addressof(value));
    slot.commit();
    return true;
  }
  bool pop(std::optional<T>& value) noexcept {
    const Ring::Slot slot = ring_.claim_front();
    if (!slot) return false;
    deliver(&value, slot.value(alignof(T)));
    destroy(slot.value(alignof(T)));
    slot.commit();
    return true;
  }

  /// Puts values that were received but not used ahead of all others, even past the capacity.
  void put_back(std::list<T>& values) {
    ChannelCore::put_back(values.size(), [&] { returned_.splice(returned_.begin(), values); });
  }

 private:
  static T& as_value(void* address) noexcept { return *std::launder(static_cast<T*>(address)); }
  void construct(void* slot, void* from) noexcept override {
    ::new (slot) T(std::move(as_value(from)));
  }
  void deliver(void* to, void* from) noexcept override {
    static_cast<std::optional<T>*>(to)->emplace(std::move(as_value(from)));
  }
  void destroy(void* slot) noexcept override { as_value(slot).~T(); }
  void deliver_returned(void* to) noexcept override {
    deliver(to, std::addressof(returned_.front()));
    returned_.pop_front();
  }

  std::list<T> returned_;
};

/// Sends or receives without holding a thread. `done` gets the outcome and resolves `future`.
void transfer_async(std::shared_ptr<ChannelCore> channel, Side side, void* value, const Wait& wait,
                    const FutureRef& future, Function<void(Errc)> done);

/// A channel as `drain` sees it. It takes one value at a time, so none waits behind a slow one.
template <typename T>
class ChannelSource {
 public:
  using Ticket = T;
  template <typename Handler>
  static constexpr bool accepts =
      std::disjunction_v<std::is_invocable<Handler&, T>, std::is_invocable<Handler&, T&>>;

  class Cursor {
   public:
    explicit Cursor(ChannelSource& source) noexcept : source_{&source} {}
    Poll next() { return source_->take(value_); }
    template <typename Handler>
    decltype(auto) invoke(Handler& handler) {
      return source_->invoke(*value_, handler);
    }
    void succeed() noexcept { value_.reset(); }
    T keep() { return std::move(*value_); }
    void rest() noexcept {}

   private:
    ChannelSource* source_;
    std::optional<T> value_;
  };

  explicit ChannelSource(std::shared_ptr<ChannelState<T>> channel)
      : channel_{std::move(channel)}, unused_{std::make_unique<Unused>()} {}
  ChannelSource(ChannelSource&&) noexcept = default;
  ~ChannelSource() {
    if (unused_ && !unused_->values.empty()) channel_->put_back(unused_->values);
  }

  Cursor cursor() noexcept { return Cursor{*this}; }
  Poll reserve(std::vector<T>& tickets, std::size_t most) {
    std::optional<T> value;
    for (std::size_t count = 0; count < most; ++count) {
      const Poll poll = take(value);
      if (poll != Poll::ready) return count == 0 ? poll : Poll::ready;
      tickets.push_back(std::move(*value));
    }
    return Poll::ready;
  }
  [[nodiscard]] bool is_sealed() const noexcept { return channel_->closed(); }
  bool has_more() { return channel_->watch() != Poll::empty; }

  template <typename Handler>
  decltype(auto) invoke(T& value, Handler& handler) {
    if constexpr (std::is_invocable_v<Handler&, T>) {
      return handler(std::move(value));
    } else {
      return handler(value);
    }
  }
  template <typename F>
  decltype(auto) peek(const T& value, F& function) {
    return function(value);
  }
  bool start(T& /*value*/) noexcept { return true; }
  void succeed(T& /*value*/) noexcept {}
  Verdict fail(T& /*value*/, const Error& /*error*/) noexcept { return {}; }
  void give_back(T& value) {
    const std::lock_guard lock{unused_->mutex};
    unused_->values.push_back(std::move(value));
  }
  Signal& readable() noexcept { return channel_->readable(); }
  Status outcome() noexcept { return {}; }

 private:
  // Gathered until the drain ends, so that they go back together and in order.
  struct Unused {
    std::mutex mutex;
    std::list<T> values;
  };

  Poll take(std::optional<T>& value) {
    while (!channel_->pop(value) && channel_->attempt(Side::receive, &value) != Errc::ok) {
      if (const Poll poll = channel_->watch(); poll != Poll::ready) return poll;
    }
    return Poll::ready;
  }

  std::shared_ptr<ChannelState<T>> channel_;
  std::unique_ptr<Unused> unused_;
};

}  // namespace towpath::detail
