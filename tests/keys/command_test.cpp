#include "cli/command.hpp"

#include <csignal>
#include <filesystem>

#include "keys/support.hpp"

namespace towpath::test {
namespace {

using testing::Program;

class KeyFiles : public testing::Command {
 protected:
  KeyFiles() {
    std::filesystem::create_directory(scratch.path("allowed"));
    std::filesystem::create_directory(scratch.path("servers"));
    server.save(scratch.path("server.key"));
    write_key("allowed/first.key", first.key());
  }

  void write_key(std::string_view name, const PublicKey& key, const std::string& rest = "") const {
    scratch.write(name, "curve\n    public-key = \"" + key.text() + "\"\n" + rest);
  }
  [[nodiscard]] Words guarded(Words words) const {
    words.insert(words.end(), {"--key", scratch.path("server.key_secret"), "--allow",
                               scratch.path("allowed"), "--name", "command"});
    return listening(std::move(words));
  }

  KeyPair server = KeyPair::generate();
  Keyed first{"first"};
  Keyed second{"second"};
};

TEST_F(KeyFiles, SighupAdmitsRevokesAndRotates) {
  Program sub{guarded({"sub", "lines", "--producers", "0"})};
  const std::string where = address_of(sub);
  const KeyPair next = KeyPair::generate();
  const ConnectOptions trusting{.server_keys = {server.public_key(), next.public_key()}};
  first.bus.connect(where, trusting);
  second.bus.connect(where, trusting);
  const auto early = first.bus.publisher<std::string>("lines");
  const auto late = second.bus.publisher<std::string>("lines");
  ASSERT_TRUE(succeeded(early.send("one")));
  ASSERT_TRUE(succeeded(late.send("two")));
  ASSERT_TRUE(succeeded(early.flush(patience)));

  write_key("allowed/second.key", second.key(), "rights\n    publsh = lines\n");
  sub.signal(SIGHUP);
  EXPECT_TRUE(mentions(sub.await_err("no key was changed: "), "second.key, line 4"));

  write_key("allowed/second.key", second.key(), "rights\n    publish = lines\n");
  std::filesystem::remove(scratch.path("allowed/first.key"));
  sub.signal(SIGHUP);
  sub.await_err("1 key allowed, 1 revoked");
  EXPECT_TRUE(mentions(first.events.next(Event::Kind::peer_lost).message, "revoked"));
  ASSERT_TRUE(succeeded(late.flush(patience)));
  EXPECT_EQ(second.bus.peer_stats(patience).code(), Errc::refused);

  next.save(scratch.path("next.key"));
  std::filesystem::rename(scratch.path("next.key_secret"), scratch.path("server.key_secret"));
  sub.signal(SIGHUP);
  sub.await_err("1 key allowed, 0 revoked");
  ASSERT_TRUE(succeeded(late.send("three")));
  ASSERT_TRUE(succeeded(late.flush(patience)));
  EXPECT_EQ(second.bus.stats().peers.at(0).key, next.public_key().text());

  sub.signal(SIGTERM);
  EXPECT_EQ(sub.wait().out, "one\ntwo\nthree\n");
}

TEST_F(KeyFiles, InfoSaysWhichRightItLacksAndNeverFallsBackToPlaintext) {
  Hub hub{first};
  second.keys.save(scratch.path("second.key"));
  hub.bus.keyring().admit(second.key(), {.watch = {">"}});
  const Words info = connected(
      {"info", "--key", scratch.path("second.key"), "--server-key", scratch.path("servers")},
      hub.address);
  EXPECT_TRUE(testing::ended(testing::run_program(info), 1, "there is no .key file in"));
  write_key("servers/hub.key", hub.key());
  EXPECT_TRUE(testing::ended(testing::run_program(info), 1, "needs the right `stats`"));
}

TEST_F(KeyFiles, PubSendsStringsIfItMayPublishButNotAsk) {
  Hub hub{first};
  second.keys.save(scratch.path("second.key"));
  hub.bus.keyring().admit(second.key(), {.publish = {"lines"}});
  write_key("servers/hub.key", hub.key());
  const auto lines = hub.bus.subscribe<std::string>("lines");
  Program pub{connected({"pub", "lines", scratch.write("in", "one\n"), "--key",
                         scratch.path("second.key"), "--server-key", scratch.path("servers")},
                        hub.address)};
  EXPECT_EQ(*lines.receive(patience).value(), "one");
  EXPECT_TRUE(testing::ended(pub.wait(), 0, "the lines go as strings"));
}

TEST_F(KeyFiles, AServerKeysRightsAreHeldToOrRefused) {
  Hub hub{first};
  second.keys.save(scratch.path("second.key"));
  hub.bus.keyring().admit(second.key());
  write_key("servers/hub.key", hub.key(), "rights\n    publish = lines\n");
  Words sub = connected({"sub", "lines", "--key", scratch.path("second.key"), "--server-key",
                         scratch.path("servers")},
                        hub.address);
  EXPECT_TRUE(testing::ended(testing::run_program(sub), 1, "given to --allow too"));

  sub.insert(sub.end(), {"--allow", scratch.path("servers")});
  const Program limited{sub};
  ASSERT_TRUE(succeeded(hub.bus.publisher<std::string>("lines").wait_for_subscribers(1, patience)));
  EXPECT_EQ(hub.bus.peer_stats(patience).code(), Errc::refused);
}

}  // namespace
}  // namespace towpath::test
