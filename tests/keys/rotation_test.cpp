#include <thread>

#include "cli/process.hpp"
#include "keys/support.hpp"

namespace towpath::test {
namespace {

class KeyChanges : public ::testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::string address() const {
    if (GetParam() == "ipc") return "ipc://" + scratch.path("hub");
    return GetParam() == "tcp" ? "tcp://127.0.0.1:0" : "inproc://hub";
  }

  testing::Scratch scratch;
  Keyed owner{"owner"};
  Keyed guest{"guest"};
  Hub hub{owner, address()};
};

INSTANTIATE_TEST_SUITE_P(Over, KeyChanges, ::testing::Values("tcp", "ipc", "inproc"),
                         [](const auto& each) { return each.param; });

TEST_P(KeyChanges, AKeyThatWasRefusedGetsInOnceAdmitted) {
  hub.dial_from(guest);
  EXPECT_TRUE(mentions(hub.events.next(Event::Kind::refused).message, guest.key().text()));
  hub.bus.keyring().admit(guest.key());
  EXPECT_TRUE(succeeded(guest.bus.wait_for_peers(1, patience)));
}

TEST_P(KeyChanges, RevokingEndsTheSessionAndItsWorkGoesToAnother) {
  hub.link(guest);
  const auto jobs = hub.bus.publisher<int>("jobs");
  const auto theirs = guest.bus.subscribe<int>("jobs", {.group = "workers"});
  ASSERT_TRUE(succeeded(jobs.send(1)));
  const auto in_hand = theirs.receive(patience).value();

  EXPECT_TRUE(hub.bus.keyring().revoke(guest.key()));
  EXPECT_TRUE(hub.bus.stats().peers.empty());
  EXPECT_FALSE(hub.bus.keyring().revoke(guest.key()));
  EXPECT_TRUE(mentions(hub.events.next(Event::Kind::peer_lost).message, "has been revoked"));
  EXPECT_TRUE(mentions(guest.events.next(Event::Kind::refused).message, "has been revoked"));
  EXPECT_TRUE(mentions(hub.events.next(Event::Kind::refused).message, "not on the allow-list"));

  hub.link(owner);
  const auto ours = owner.bus.subscribe<int>("jobs", {.group = "workers"});
  EXPECT_EQ(next_of(ours), 1);
  EXPECT_TRUE(succeeded(jobs.flush(patience)));
}

TEST_P(KeyChanges, AClientTriesEveryServerKeyThatItTrusts) {
  owner.bus.connect(hub.address, {.server_keys = {guest.key(), hub.key()}});
  ASSERT_TRUE(succeeded(owner.bus.wait_for_peers(1, patience)));
  EXPECT_EQ(owner.bus.stats().peers.at(0).key, hub.key().text());

  owner.bus.keyring().trust(hub.address, {});
  EXPECT_TRUE(owner.bus.stats().peers.empty());
  EXPECT_TRUE(
      mentions(owner.events.next(Event::Kind::refused).message, "no server key is trusted"));
  owner.bus.keyring().trust(hub.address, {hub.key()});
  ASSERT_TRUE(succeeded(owner.bus.wait_for_peers(1, patience)));
  EXPECT_TRUE(owner.bus.keyring().revoke(hub.key()));
  EXPECT_TRUE(owner.bus.stats().peers.empty());
}

TEST_P(KeyChanges, ARotationThatWouldCutAPeerOffChangesNothing) {
  hub.link(owner);
  ASSERT_TRUE(succeeded(hub.bus.wait_for_peers(1, patience)));
  const Status server = hub.bus.keyring().rotate(KeyPair::generate(), patience);
  EXPECT_EQ(server.code(), Errc::refused);
  EXPECT_TRUE(mentions(server.error().message(), "is unknown at owner"));
  EXPECT_EQ(owner.bus.keyring().rotate(KeyPair::generate(), patience).code(), Errc::refused);
  hub.link(guest);  // with the old key
  EXPECT_EQ(owner.bus.stats().peers.at(0).reconnects, 0U);
}

TEST_P(KeyChanges, ANewKeyBringsItsOwnRights) {
  hub.link(guest);
  const KeyPair lesser = KeyPair::generate();
  hub.bus.keyring().admit(lesser.public_key(), {});
  ASSERT_TRUE(succeeded(guest.bus.keyring().rotate(lesser, patience)));
  EXPECT_TRUE(mentions(hub.events.next(Event::Kind::peer_lost).message, "rights of its key"));
  const auto numbers = hub.bus.publisher<int>("numbers");
  const auto denied = guest.bus.subscribe<int>("numbers");
  EXPECT_EQ(guest.denial().topic, "numbers");
}

TEST_P(KeyChanges, BothEndsRotateUnderLoadWithNoLossNoRepeatAndOneSession) {
  hub.link(guest, {.subscribe = {"numbers"}, .call = {"echo"}});
  ThreadPool pool{{.threads = 1}};
  std::atomic<int> served = 0;
  const Server echo = hub.bus.serve<int, int>("echo", pool, [&](int n) { return ++served, n; });
  const auto client = guest.bus.client<int, int>("echo");
  const auto numbers = hub.bus.publisher<int>("numbers", {.budget_bytes = 1 << 16});
  const auto subscription = guest.bus.subscribe<int>("numbers");

  int sent = 0;
  int called = 0;
  std::jthread sender{[&](const std::stop_token& stop) {
    while (!stop.stop_requested() && numbers.send(sent, patience)) ++sent;
    EXPECT_TRUE(succeeded(numbers.finish(patience)));
  }};
  std::jthread caller{[&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); ++called) {
      ASSERT_EQ(client.call(called, patience).result().value_or(-1), called);
    }
  }};
  int received = 0;
  const auto receive = [&](int count) {
    for (const int end = received + count; received < end; ++received) {
      ASSERT_EQ(next_of(subscription), received);
    }
  };

  const Keyring at_hub = hub.bus.keyring();
  const Keyring at_guest = guest.bus.keyring();
  for (int round = 0; round < 5; ++round) {
    receive(2000);
    const KeyPair old_guest = std::exchange(guest.keys, KeyPair::generate());
    at_hub.admit(guest.key(), {.subscribe = {"numbers"}, .call = {"echo"}});
    EXPECT_TRUE(succeeded(at_guest.rotate(guest.keys, patience)));
    at_hub.revoke(old_guest.public_key());

    receive(2000);
    const KeyPair old_hub = std::exchange(hub.keys, KeyPair::generate());
    at_guest.trust(hub.address, {old_hub.public_key(), hub.key()});
    EXPECT_TRUE(succeeded(at_hub.rotate(hub.keys, patience)));
    at_guest.trust(hub.address, {hub.key()});
  }
  caller = {};
  sender.request_stop();
  for (const auto& delivery : subscription) EXPECT_EQ(*delivery, received++);
  sender.join();

  EXPECT_EQ(received, sent);
  EXPECT_EQ(served, called);
  EXPECT_EQ(hub.bus.stats().peers.at(0).key, guest.key().text());
  EXPECT_EQ(guest.bus.stats().peers.at(0).key, hub.key().text());
  for (const Keyed* end : {&guest, static_cast<Keyed*>(&hub)}) {
    for (const Event& event : end->events.so_far()) {
      EXPECT_NE(event.kind, Event::Kind::peer_lost) << event.message;
    }
  }
}

}  // namespace
}  // namespace towpath::test
