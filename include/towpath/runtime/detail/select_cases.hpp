#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <towpath/runtime/channel.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/waiter.hpp>
#include <towpath/runtime/future.hpp>

namespace towpath::detail {

/// One way for a select to end. No attempt is made while any case is enrolled, and only one party
/// can claim the select's waiter while they are, so exactly one case takes effect.
class Alternative {
 public:
  Alternative() = default;
  Alternative(Alternative&&) = default;
  virtual ~Alternative() = default;

  /// Takes effect now, if it can without waiting.
  virtual bool attempt() { return false; }
  /// Arranges to wake `waiter`. False, with nothing arranged, if an attempt may now succeed.
  virtual bool enrol(Waiter& /*waiter*/) { return true; }
  /// Undoes `enrol`. True if the case took effect meanwhile.
  virtual bool withdraw() { return false; }
  /// Called once, if no case was ready. Returns when this one is taken if no other is.
  virtual Time begin_wait() { return Time::max(); }
  /// Calls the user's function.
  virtual void finish() = 0;
  /// The case is about to outlive the expression that made it.
  virtual void own_arguments() {}
};

/// Stands in for a function that does not take `R`, so that the mistake gives one error.
template <typename R>
struct NoFunctionOf {
  template <typename F>
  NoFunctionOf(const F& /*wrong*/) {
    constexpr bool takes_result = std::invocable<F&, R>;
    static_assert(takes_result,
                  "a case's function takes a Result of the value: a Result<T> from a channel or a "
                  "future, a Result<Delivery<T>> from a subscription, a Status from a send");
  }
  void operator()(const R& /*result*/) const {}
};
/// `F`, which must take a `Result<T>`.
template <typename F, typename T>
using Taking = std::conditional_t<std::invocable<F&, Result<T>>, F, NoFunctionOf<Result<T>>>;

struct Choice {
  Alternative* option;
  std::size_t index;
};

/// Shuffles `choices`, finishes one, and returns its index.
std::size_t choose(std::span<Choice> choices);

class ChannelCase : public Alternative {
 public:
  ChannelCase(ChannelCore& channel, Side side) noexcept : channel_{&channel}, side_{side} {}
  bool attempt() override;
  bool enrol(Waiter& waiter) override;
  bool withdraw() override;
  Time begin_wait() override {
    hold();
    return Time::max();
  }
  void own_arguments() override { hold(); }

 protected:
  void hold();
  [[nodiscard]] Errc outcome() const noexcept { return entry_.outcome; }

 private:
  /// Null for a value that has been sent.
  virtual void* value() noexcept = 0;

  ChannelCore* channel_;
  std::shared_ptr<ChannelCore> held_;  // once the case may wait, or outlive the caller's handle
  Side side_;
  Entry entry_;
};

template <typename T, typename F>
class ReceiveCase final : public ChannelCase {
 public:
  ReceiveCase(const Receiver<T>& receiver, F function)
      : ChannelCase{*Access::core(receiver), Side::receive}, function_{std::move(function)} {}
  void finish() override {
    if (outcome() != Errc::ok) return static_cast<void>(function_(Result<T>{outcome()}));
    function_(Result<T>{std::in_place, std::move(*value_)});
  }

 private:
  void* value() noexcept override { return &value_; }

  F function_;
  std::optional<T> value_;
};

template <typename T, typename F>
class SendCase final : public ChannelCase {
 public:
  SendCase(const Sender<T>& sender, T* borrowed, std::optional<T> owned, F function)
      : ChannelCase{*Access::core(sender), Side::send},
        function_{std::move(function)},
        borrowed_{borrowed},
        owned_{std::move(owned)} {}
  void finish() override {
    if (outcome() == Errc::ok) {
      borrowed_ = nullptr;
      owned_.reset();
    }
    function_(Status{outcome()});
  }
  void own_arguments() override {
    hold();
    if (borrowed_ != nullptr) owned_.emplace(std::move(*std::exchange(borrowed_, nullptr)));
  }

 private:
  void* value() noexcept override { return owned_ ? std::addressof(*owned_) : borrowed_; }

  F function_;
  T* borrowed_;
  std::optional<T> owned_;
};

template <typename S>
using ReceivedFrom = typename decltype(std::declval<S&>().receive(Wait{}))::value_type;

/// Receives from anything with `receive` and a signal. `S` is a handle, or a reference to one.
template <typename S, typename F>
class SourceCase final : public Alternative {
 public:
  SourceCase(S source, F function)
      : source_{std::forward<S>(source)}, function_{std::move(function)} {}
  bool attempt() override {
    key_ = Access::readable(source_).prepare();
    bool had_ended = false;  // a call's stream can end in a `timed_out` of its own
    if constexpr (requires { source_.ended(); }) had_ended = source_.ended();
    result_.emplace(source_.receive(Duration::zero()));
    return had_ended || result_->code() != Errc::timed_out;
  }
  bool enrol(Waiter& waiter) override {
    entry_ = {.waiter = &waiter};
    return Access::readable(source_).add(entry_, key_);
  }
  bool withdraw() override {
    Access::readable(source_).remove(entry_);
    return false;
  }
  void finish() override { function_(*std::exchange(result_, std::nullopt)); }

 private:
  S source_;
  F function_;
  Signal::Key key_ = 0;
  Entry entry_;
  std::optional<decltype(source_.receive(Wait{}))> result_;
};

template <typename T, typename F>
class FutureCase final : public Alternative {
 public:
  FutureCase(Future<T> future, F function)
      : future_{std::move(future)}, function_{std::move(function)} {}
  bool attempt() override { return !future_.valid() || future_.ready(); }
  bool enrol(Waiter& waiter) override {
    entry_ = {.waiter = &waiter};
    return Access::core(future_)->add(entry_);
  }
  bool withdraw() override {
    Access::core(future_)->remove(entry_);
    return false;
  }
  void finish() override { function_(future_.result()); }

 private:
  Future<T> future_;
  F function_;
  Entry entry_;
};

template <typename F>
class StopCase final : public Alternative {
 public:
  StopCase(std::stop_token stop, F function)
      : stop_{std::move(stop)}, function_{std::move(function)} {}
  bool attempt() override { return stop_.stop_requested(); }
  bool enrol(Waiter& waiter) override {
    link_ = std::make_unique<std::stop_callback<Wake>>(stop_, Wake{&waiter});
    return true;
  }
  bool withdraw() override {
    link_.reset();
    return false;
  }
  void finish() override { function_(); }

 private:
  struct Wake {
    Waiter* waiter;
    void operator()() const noexcept {
      if (waiter->claim()) waiter->wake();
    }
  };

  std::stop_token stop_;
  F function_;
  std::unique_ptr<std::stop_callback<Wake>> link_;
};

template <typename F>
class TimeCase final : public Alternative {
 public:
  TimeCase(Wait limit, bool is_absolute, F function)
      : limit_{std::move(limit)}, is_absolute_{is_absolute}, function_{std::move(function)} {}
  // A time that has passed is a ready case like any other, so a busy channel cannot starve it.
  bool attempt() override { return is_absolute_ && Clock::now() >= limit_.deadline(); }
  Time begin_wait() override { return limit_.deadline(); }
  void finish() override { function_(); }

 private:
  Wait limit_;
  bool is_absolute_;
  F function_;
};

}  // namespace towpath::detail
