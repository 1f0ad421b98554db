#pragma once

#include <optional>
#include <string>

#include "protocol/session/node.hpp"
#include "protocol/topics/receive_flow.hpp"

namespace towpath::protocol {

/// Tells a consumer's own user of failed attempts: the first at once, and then in summaries, at
/// growing intervals, for as long as they go on.
class FailureLog {
 public:
  explicit FailureLog(Node& node) : node_{node}, summary_{node.timers(), [this] { summarize(); }} {}

  /// `sequel` says what becomes of the message.
  void add(const Run& run, const Error& why, std::string_view sequel);
  /// Which message failed last, and why; empty if none has.
  [[nodiscard]] std::string last() const;
  void stop() noexcept { summary_.cancel(); }

 private:
  struct Failure {
    std::string topic;
    std::string sender;
    std::string message;
    std::uint32_t attempt = 0;
    Error why;
  };

  void summarize();
  void raise(std::string message);

  Node& node_;
  std::optional<Failure> last_;
  Time described_at_;
  std::uint64_t untold_ = 0;
  Duration interval_ = {};
  Timer summary_;
};

}  // namespace towpath::protocol
