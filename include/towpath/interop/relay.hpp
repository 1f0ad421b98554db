#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <towpath/bus/bus.hpp>

namespace towpath {
namespace detail {
class RelayCore;
}
namespace relaying {
class Depot;
}

/// For `Relay`'s constructor, which throws `Exception` for a bad value.
struct RelayOptions {
  /// The rights in `security` hold for all that passes, as does `max_message_bytes`.
  BusOptions bus = {};
  /// A folder, which is made if it is missing. The relay then settles each message of its own peers
  /// once it has synced it there, and delivers it later, so that a producer need not wait for
  /// consumers. A topic's Stop is passed on once none of its publishers is open.
  std::string store = {};
  /// `PublisherOptions::store_bytes`, for each topic.
  std::uint64_t store_bytes = std::uint64_t{1} << 30;
};

/// A bus that passes on the topics and methods that its peers want, so that each needs one address.
///
/// Publishers and subscriptions behave as if they were linked directly: types, keys, ids, groups,
/// order and Stop arrive as they were sent, and a message is settled only by its handler. So a
/// relay that dies loses nothing, and peers that are linked to two go on through the other. It
/// remembers each group that it has met, and has later publishers wait for it too, until
/// `forget_group`.
///
/// Relays may be linked to each other. A link that would close a loop is refused, with an event.
/// The key that a handler sees as its sender's or its caller's is the relay's.
///
/// Any thread may use it. Destruction closes it.
class Relay {
 public:
  Relay() : Relay{RelayOptions{}} {}
  explicit Relay(RelayOptions options);
  ~Relay();
  Relay(Relay&& other) noexcept;
  Relay& operator=(Relay&& other) noexcept;

  /// These are `Bus`'s.
  std::string listen(std::string_view address) { return bus_.listen(address); }
  void connect(std::string_view address, const ConnectOptions& options = {}) {
    bus_.connect(address, options);
  }
  /// What is on its way through is sent again once there is another relay.
  Status close(const Wait& wait = {});

  /// For its keys and statistics, and whatever else a bus does. Do not move from it.
  [[nodiscard]] Bus& bus() noexcept { return bus_; }
  [[nodiscard]] const Bus& bus() const noexcept { return bus_; }

 private:
  /// Outlives the bus, which calls it until it has closed.
  std::shared_ptr<detail::RelayCore> core_;
  std::unique_ptr<relaying::Depot> depot_;
  Bus bus_;
};

}  // namespace towpath
