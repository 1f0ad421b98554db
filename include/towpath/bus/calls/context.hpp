#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <towpath/bus/headers.hpp>
#include <towpath/runtime/executor.hpp>
#include <utility>

namespace towpath {

namespace detail {
class Answer;
class ServedCall;
}  // namespace detail

/// What a made-up `CallContext` reports.
struct CallFacts {
  Time deadline = Time::max();
  /// The call is stopped through this alone, and the thread that asks runs the callbacks.
  std::stop_token stop = {};
  Headers headers = {};
  std::string peer = {};
  std::string peer_key = {};
};

/// What a server knows of a call beside its request. Copies share the call, and any thread may use
/// them, also after the answer.
///
/// A call is *stopped* when its caller cancels it or is lost, when its deadline passes, and when
/// its server has run out of time to close.
class CallContext {
 public:
  /// A context with no bus behind it, to test a handler with. Throws if the headers are too large.
  explicit CallContext(const CallFacts& facts = {});

  /// On this host's clock; `Time::max()` for none.
  [[nodiscard]] Time deadline() const noexcept;
  /// Whether the call is stopped.
  [[nodiscard]] bool stop_requested() const noexcept;
  /// Its callbacks run on the bus's callback thread.
  [[nodiscard]] std::stop_token stop_token() const;
  /// The deadline and the stop token. Give it to a nested call, or any wait, to inherit both.
  [[nodiscard]] Wait remaining() const { return {deadline(), stop_token()}; }

  /// Runs `callback` once, on the bus's callback thread, when the call is stopped; here and now if
  /// it has been. It replaces an earlier one. The answer discards it, without waiting for it.
  void on_cancel(Job callback) const;
  /// Once this returns the callback is not running and never will, so it may refer to what is about
  /// to be destroyed. It waits for a running callback, unless called from that.
  void clear_on_cancel() const;

  /// A copy of those that came with the request.
  [[nodiscard]] Headers headers() const;
  /// For a successful reply, or the end of a whole stream. `limit_exceeded` if they are too large.
  Status set_reply_headers(const Headers& headers) const;
  /// Those that were set, until the answer takes them.
  [[nodiscard]] Headers reply_headers() const;

  /// The name that the caller's bus gives itself.
  [[nodiscard]] std::string_view peer() const noexcept;
  /// Its proven public key in Z85; empty without keys.
  [[nodiscard]] std::string_view peer_key() const noexcept;

 private:
  friend class detail::Answer;
  explicit CallContext(std::shared_ptr<detail::ServedCall> call) noexcept
      : call_{std::move(call)} {}

  std::shared_ptr<detail::ServedCall> call_;
};

}  // namespace towpath
