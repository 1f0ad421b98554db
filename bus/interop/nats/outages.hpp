#pragma once

#include <functional>
#include <string>

#include "connection.hpp"

namespace towpath::nats {

/// Returns at `time`, or as soon as `wait`, which has started, ends.
void rest_until(Time time, const Wait& wait);
[[nodiscard]] bool has_ended(const Wait& wait);

/// Keeps a bridge connected, and says what it waits for while it is not.
class Outages {
 public:
  /// `meanwhile` says what becomes of messages in an outage.
  Outages(const NatsOptions& options, std::string meanwhile);

  /// Gives `work` one connection after another, until it returns, `wait` ends, or it throws
  /// anything but `unreachable`. Any `is_wanted` is asked before each connection, and may end it
  /// too.
  Status ride_out(const Wait& wait, Function<void(Connection&)> work,
                  Function<bool()> is_wanted = nullptr);
  /// The bridge has got something done, so any outage is over.
  void on_progress() {
    if (failures_ > 0) recover();
  }
  /// How long an answer may take. It grows with each failure in a row, for a server that is slow.
  [[nodiscard]] Duration patience() const;

  void notify(const std::string& text) const;

 private:
  void recover();
  void report(const std::string& why);

  Dialling dialling_;
  std::function<void(const std::string&)> on_notice_;
  std::string meanwhile_;
  unsigned failures_ = 0;
  Time began_;
  Time next_report_;
  std::string reported_;
};

}  // namespace towpath::nats
