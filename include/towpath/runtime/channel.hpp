#pragma once

#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <towpath/runtime/detail/channel_core.hpp>
#include <towpath/runtime/future.hpp>
#include <vector>

namespace towpath {
namespace detail {

template <typename T>
struct Unsent : Exception {
  Unsent(Errc why, std::shared_ptr<std::optional<T>> unsent)
      : Exception{why, "a value given to send_async was not sent (" + std::string{to_string(why)} +
                           "); towpath::unsent takes it back from this error"},
        value{std::move(unsent)} {}
  std::shared_ptr<std::optional<T>> value;
};

/// What both ends of a channel offer. Moving one copies it, so no handle is ever empty.
template <typename T>
class ChannelEnd {
 public:
  using value_type = T;

  ChannelEnd(const ChannelEnd&) noexcept = default;
  ChannelEnd& operator=(const ChannelEnd&) noexcept = default;

  /// How many values are queued now, not counting those of waiting senders.
  [[nodiscard]] std::size_t size() const noexcept { return core_->size(); }
  [[nodiscard]] std::size_t capacity() const noexcept { return core_->capacity(); }
  [[nodiscard]] bool closed() const noexcept { return core_->closed(); }

 protected:
  friend struct Access;
  explicit ChannelEnd(std::shared_ptr<ChannelState<T>> core) noexcept : core_{std::move(core)} {}
  ~ChannelEnd() = default;

  // A call that may wait or wake holds the channel itself, in case its handle is dropped meanwhile.
  [[nodiscard]] std::shared_ptr<ChannelCore> hold() const noexcept { return core_; }

  std::shared_ptr<ChannelState<T>> core_;
};

template <typename T>
class ChannelIterator {
 public:
  using value_type = T;
  using difference_type = std::ptrdiff_t;

  explicit ChannelIterator(std::shared_ptr<ChannelState<T>> channel)
      : channel_{std::move(channel)} {
    ++*this;
  }
  T& operator*() const noexcept { return *value_; }
  ChannelIterator& operator++() {
    value_.reset();
    if (!channel_->pop(value_)) {
      static_cast<void>(channel_->transfer(Side::receive, &value_, {}));
    }
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const noexcept { return !value_; }

 private:
  std::shared_ptr<ChannelState<T>> channel_;
  mutable std::optional<T> value_;
};

}  // namespace detail

/// The sending end of a `Channel`, which converts to it.
template <std::move_constructible T>
class Sender : public detail::ChannelEnd<T> {
 public:
  /// Queues `value`, waiting while the channel is full; with no capacity, until a receiver has it.
  /// Only success moves from `value`. After `closed`, `timed_out` or `cancelled` it is still yours.
  Status send(T&& value, Wait wait = {}) const {
    if (this->core_->push(value)) return {};
    return this->hold()->transfer(detail::Side::send, std::addressof(value), wait);
  }
  /// The same for a copy of `value`.
  Status send(const T& value, Wait wait = {}) const
    requires std::copy_constructible<T>
  {
    return send(T(value), std::move(wait));
  }

  /// Sends `values` in order, within one time limit, and removes those sent: after an error the
  /// rest remain. Other senders' values may come between them.
  Status send_batch(std::vector<T>& values, Wait wait = {}) const {
    const Sender self = *this;
    const Wait shared = wait.started();
    Status status;
    auto next = values.begin();
    while (next != values.end() && (status = self.send(std::move(*next), shared))) ++next;
    values.erase(values.begin(), next);
    return status;
  }

  /// Takes its place in line at once, and resolves as `send` would return. If it fails, or is
  /// cancelled, the error holds the value for `unsent`, and goes to the error hook if never read.
  Future<void> send_async(T value, Wait wait = {}) const {
    if (this->core_->push(value)) return ready_future(Status{});
    auto* state = new detail::FutureState<void>;
    Future<void> future = detail::adopt(state);
    auto held = std::make_shared<std::optional<T>>(std::in_place, std::move(value));
    detail::transfer_async(this->core_, detail::Side::send, std::addressof(**held), wait,
                           detail::FutureRef{state}, [state, held](Errc outcome) {
                             if (outcome == Errc::ok) return state->resolve();
                             return state->fail(Error::from_exception(
                                 std::make_exception_ptr(detail::Unsent<T>{outcome, held})));
                           });
    return future;
  }

  /// Refuses further sends and wakes all waiters. Queued values stay readable; waiting senders keep
  /// theirs. Closing twice is harmless.
  void close() const noexcept { this->hold()->close(); }

 protected:
  explicit Sender(std::shared_ptr<detail::ChannelState<T>> core) noexcept
      : detail::ChannelEnd<T>{std::move(core)} {}
};

/// Takes the value out of the error of a failed `send_async`. One thread may, once.
template <typename T>
[[nodiscard]] std::optional<T> unsent(const Error& error) {
  try {
    error.raise();
  } catch (const detail::Unsent<T>& failure) {
    std::optional<T> value = std::move(*failure.value);
    failure.value->reset();
    return value;
  } catch (...) {
    return std::nullopt;
  }
}

/// The receiving end of a `Channel`, which converts to it.
template <std::move_constructible T>
class Receiver : public detail::ChannelEnd<T> {
 public:
  /// The oldest value, waiting while there is none; `closed` once the channel is closed and empty.
  /// After any error nothing was taken.
  Result<T> receive(Wait wait = {}) const {
    std::optional<T> value;
    if (!this->core_->pop(value)) {
      const Errc outcome = this->hold()->transfer(detail::Side::receive, &value, wait);
      if (outcome != Errc::ok) return outcome;
    }
    return Result<T>{std::in_place, std::move(*value)};
  }

  /// Waits for one value, then adds those that are there already, up to `most` in all. Never
  /// empty: with nothing to give it fails as `receive` does. A `most` of 0 is `invalid_argument`.
  Result<std::vector<T>> receive_batch(std::size_t most, Wait wait = {}) const {
    if (most == 0) return Error{Errc::invalid_argument, "receive_batch needs a size of at least 1"};
    const Receiver self = *this;
    std::vector<T> values;
    while (values.size() < most) {
      Result<T> next = self.receive(values.empty() ? wait : Wait{Duration::zero()});
      if (!next && values.empty()) return std::move(next).error();
      if (!next) break;
      values.push_back(std::move(*next));
    }
    return values;
  }

  /// Takes its place in line at once, and resolves as `receive` would return. Dropping the future
  /// withdraws it. If it has a value that was neither read nor waited for, that goes back to the
  /// front of the channel.
  [[nodiscard]] Future<T> receive_async(Wait wait = {}) const {
    detail::FutureState<T>* const state =
        new detail::ReturnableState<T>{[weak = std::weak_ptr{this->core_}](T&& unseen) {
          std::list<T> values;
          values.push_back(std::move(unseen));
          if (const auto channel = weak.lock()) channel->put_back(values);
        }};
    Future<T> future = detail::adopt(state);
    auto value = std::make_unique<std::optional<T>>();
    void* const address = value.get();
    detail::transfer_async(this->core_, detail::Side::receive, address, wait,
                           detail::FutureRef{state},
                           [state, value = std::move(value)](Errc outcome) {
                             if (outcome != Errc::ok) return state->fail(outcome);
                             return state->resolve(std::in_place, std::move(**value));
                           });
    return future;
  }

  /// For a range-for loop, which receives until the channel is closed and empty.
  [[nodiscard]] detail::ChannelIterator<T> begin() const {
    return detail::ChannelIterator<T>{this->core_};
  }
  [[nodiscard]] std::default_sentinel_t end() const noexcept { return {}; }

 protected:
  friend struct detail::Access;
  explicit Receiver(std::shared_ptr<detail::ChannelState<T>> core) noexcept
      : detail::ChannelEnd<T>{std::move(core)} {}

  [[nodiscard]] detail::ChannelSource<T> drain_source(std::size_t /*lanes*/) const {
    return detail::ChannelSource<T>{this->core_};
  }
};

/// A queue between threads. Copies share it, any thread may use them, and any may be dropped while
/// others wait; only `close` ends it. Values leave in the order in which they were accepted, and
/// waiting senders and receivers are served in the order in which they went to sleep.
/// Moving a `T` must not throw, nor use the channel.
template <std::move_constructible T>
class Channel : public Sender<T>, public Receiver<T> {
 public:
  using value_type = T;

  /// Unbuffered: each send meets a receive.
  Channel() : Channel{std::size_t{0}} {}
  /// Room for `capacity` values is allocated now. Throws if no memory could hold that many.
  explicit Channel(std::size_t capacity)
      : Channel{std::make_shared<detail::ChannelState<T>>(capacity), std::in_place} {}

  /// This channel, for code that should only send or only receive.
  [[nodiscard]] Sender<T> sender() const noexcept { return *this; }
  [[nodiscard]] Receiver<T> receiver() const noexcept { return *this; }

  /// How many values are queued now, not counting those of waiting senders. Each end has these
  /// three too.
  [[nodiscard]] std::size_t size() const noexcept { return Sender<T>::size(); }
  /// As it was made; 0 for unbuffered.
  [[nodiscard]] std::size_t capacity() const noexcept { return Sender<T>::capacity(); }
  /// Whether `close` was called. Values may still be queued.
  [[nodiscard]] bool closed() const noexcept { return Sender<T>::closed(); }

 private:
  Channel(const std::shared_ptr<detail::ChannelState<T>>& core, std::in_place_t /*tag*/)
      : Sender<T>{core}, Receiver<T>{core} {}
};

}  // namespace towpath
