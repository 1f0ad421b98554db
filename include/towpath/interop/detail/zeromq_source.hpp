#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <towpath/interop/detail/zeromq_cores.hpp>
#include <towpath/interop/zeromq_message.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace towpath::detail {

/// A plain socket as `drain` sees it.
template <typename T, typename C>
class PlainSource {
 public:
  using Ticket = zeromq::Message<T>;
  template <typename Handler>
  static constexpr bool accepts =
      std::disjunction_v<std::is_invocable<Handler&, const T&>,
                         std::is_invocable<Handler&, const T&, std::string_view>>;

  class Cursor {
   public:
    explicit Cursor(PlainSource& source) noexcept : source_{&source} {}
    Poll next() { return take(*source_->core_, source_->codec_, current_); }
    template <typename Handler>
    decltype(auto) invoke(Handler& handler) {
      return source_->invoke(current_, handler);
    }
    void succeed() noexcept {}
    Ticket keep() { return std::exchange(current_, blank()); }
    void rest() noexcept { current_.value_.reset(); }

   private:
    PlainSource* source_;
    Ticket current_ = blank();
  };

  PlainSource(std::shared_ptr<PlainReceiving> core, C codec)
      : core_{std::move(core)}, codec_{std::move(codec)} {}
  PlainSource(PlainSource&&) noexcept = default;
  ~PlainSource() {
    if (unused_ && !unused_->frames.empty()) core_->put_back(std::move(unused_->frames));
  }

  /// An answer for `receive`, or nothing if it must wait.
  static std::optional<Result<Ticket>> try_one(PlainReceiving& core, const C& codec) {
    Ticket message = blank();
    const Poll poll = take(core, codec, message);
    if (poll == Poll::empty) return std::nullopt;
    if (poll == Poll::ended) return Errc::closed;
    return message;
  }

  Cursor cursor() noexcept { return Cursor{*this}; }
  Poll reserve(std::vector<Ticket>& tickets, std::size_t most) {
    for (std::size_t count = 0; count < most; ++count) {
      Ticket message = blank();
      const Poll poll = take(*core_, codec_, message);
      if (poll != Poll::ready) return count == 0 ? poll : Poll::ready;
      tickets.push_back(std::move(message));
    }
    return Poll::ready;
  }

  template <typename F>
  decltype(auto) peek(const Ticket& message, F& function) {
    if constexpr (std::is_invocable_v<F&, const T&>) {
      return function(*message);
    } else {
      return function(*message, message.topic());
    }
  }
  template <typename Handler>
  decltype(auto) invoke(Ticket& message, Handler& handler) {
    return peek(message, handler);
  }
  bool start(Ticket& /*message*/) noexcept { return true; }
  void succeed(Ticket& /*message*/) noexcept {}
  Verdict fail(Ticket& message, const Error& error) {
    core_->report_failed(message.frames_, error);
    return {Verdict::Kind::skip};
  }
  void give_back(Ticket& message) {
    const std::lock_guard lock{unused_->mutex};
    unused_->frames.push_back(std::move(message.frames_));
  }
  Signal& readable() noexcept { return *core_->readable(); }
  Status outcome() noexcept { return {}; }

 private:
  /// Goes back in one piece when the drain ends, to keep its order.
  struct Unused {
    std::mutex mutex;
    std::vector<PlainFrames> frames;
  };

  static Ticket blank() noexcept { return {}; }
  static Poll take(PlainReceiving& core, const C& codec, Ticket& into) {
    for (;;) {
      if (const Poll poll = core.take(into.frames_); poll != Poll::ready) return poll;
      const Status status = decode(core, codec, into);
      if (status) return Poll::ready;
      core.report_undecodable(into.frames_, status.error());
    }
  }
  static Status decode(const PlainReceiving& core, const C& codec, Ticket& into) noexcept {
    const SharedBytes& payload = into.frames_.payload;
    try {
      return decode_message(codec, payload.view(), payload.owner(), core.limits(), into.value_);
    } catch (...) {
      return Error::from_exception(std::current_exception());
    }
  }

  std::shared_ptr<PlainReceiving> core_;
  C codec_;
  std::unique_ptr<Unused> unused_ = std::make_unique<Unused>();
};

}  // namespace towpath::detail
