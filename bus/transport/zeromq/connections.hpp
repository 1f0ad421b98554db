#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <towpath/core/wait.hpp>
#include <vector>

#include "transport/loop/descriptor.hpp"
#include "transport/zeromq/monitor.hpp"

// What libzmq has no call for, done on the descriptors that its monitor names.
//
// libzmq may close such a descriptor at any moment, and its number may then be anybody's. But it
// reports the end first. So a duplicate is known to be the connection if, after it was made, the
// monitor has been read to its end without that report.

namespace towpath::transport {

/// How many bytes have come on a TCP connection, whole messages or not; 0 for anything else.
[[nodiscard]] std::uint64_t bytes_received_on(int descriptor) noexcept;

/// The monitor of a plain socket, with the connections that it tells of.
///
/// Over ipc, libzmq stops reading for good when a sender hangs up while the receiver is behind, and
/// what the kernel still holds is lost. A duplicate of each connection puts off a sender's hang-up,
/// and shows a receiver what it has lost.
class Connections {
 public:
  Connections(Monitor& monitor, bool keeps_duplicates)
      : monitor_{monitor}, keeps_duplicates_{keeps_duplicates} {}

  /// Reads the monitor, and keeps its events for `next_event`.
  void update();
  [[nodiscard]] std::optional<MonitorEvent> next_event();
  [[nodiscard]] bool has_events() const noexcept { return !events_.empty(); }
  /// The last `update` left events unread.
  [[nodiscard]] bool is_behind() const noexcept { return is_behind_; }

  [[nodiscard]] bool is_open(int descriptor) const { return open_.contains(descriptor); }
  /// The bytes that were left unread on connections that have ended since the last call.
  [[nodiscard]] std::size_t take_unread_bytes() noexcept { return std::exchange(unread_bytes_, 0); }
  /// Each open connection lasts until its duplicate is destroyed too.
  [[nodiscard]] std::vector<Descriptor> take_duplicates();

 private:
  struct Open {
    Descriptor duplicate;
    bool is_proven = false;
  };
  void note(const MonitorEvent& event);

  Monitor& monitor_;
  const bool keeps_duplicates_;
  std::deque<MonitorEvent> events_;
  std::map<int, Open> open_;
  std::vector<int> fresh_;  // those of `open_` that have yet to get a duplicate
  std::size_t unread_bytes_ = 0;
  bool is_behind_ = false;
};

/// Waits until the other ends of these ipc connections have read all that was sent. False if
/// `deadline` passes first, or one of them closes with bytes unread.
[[nodiscard]] bool await_readers(const std::vector<Descriptor>& connections, Time deadline);

}  // namespace towpath::transport
