#pragma once

#include <functional>

#include "support/buses.hpp"

namespace towpath::test {

/// A bus with keys, and its events.
struct Keyed {
  explicit Keyed(std::string name, std::vector<LimitedKey> admitted = {})
      : bus{events.attach(patient({.name = std::move(name),
                                   .security = {.keys = keys, .limited = std::move(admitted)},
                                   .linger = 0s,
                                   .roll_call = false}))} {}

  [[nodiscard]] const PublicKey& key() const { return keys.public_key(); }
  [[nodiscard]] Event denial() const { return events.next(Event::Kind::denied); }

  KeyPair keys = KeyPair::generate();
  Events events;
  Bus bus;
};

/// A listener that has admitted `owner` with every right.
struct Hub : Keyed {
  explicit Hub(const Keyed& owner, std::string_view where = "tcp://127.0.0.1:0")
      : Keyed{"hub", {{owner.key(), Rights::all()}}}, address{bus.listen(where)} {}

  void dial_from(Keyed& client) const { client.bus.connect(address, {.server_key = key()}); }
  void link(Keyed& client, const Rights& rights = Rights::all()) const {
    bus.keyring().admit(client.key(), rights);
    dial_from(client);
    client.bus.wait_for_peers(1, patience).or_throw();
  }

  std::string address;
};

inline ::testing::AssertionResult mentions(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "it says: " << text;
}

inline Error thrown(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& failure) {
    return failure.error();
  }
  return {Errc::failed, "nothing was thrown"};
}

/// Settles the next message, and returns its value.
inline int next_of(const Subscription<int>& subscription) {
  return *subscription.receive(patience).value();
}

}  // namespace towpath::test
