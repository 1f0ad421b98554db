#include <atomic>
#include <future>
#include <set>

#include "support.hpp"
#include "transport/backoff.hpp"
#include "transport/zeromq/binding.hpp"

namespace towpath::transport::testing {
namespace {

/// A name service for one host, whose answer a test can change.
class Names {
 public:
  void set(std::vector<std::string> hosts) {
    const std::lock_guard lock{state_->mutex};
    state_->hosts = std::move(hosts);
  }
  Result<std::vector<std::string>> operator()(const std::string& /*host*/) const {
    const std::lock_guard lock{state_->mutex};
    return state_->hosts;
  }

 private:
  struct State {
    std::mutex mutex;
    std::vector<std::string> hosts;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

using Dialling = EachScheme;

TEST_P(Dialling, FindsAListenerThatAppearsLater) {
  Peer server;
  const std::string address = server.listen(fresh_address());
  server.disconnect(address);
  Peer client;
  client.dial(address);
  const LinkEvent trouble = client.expect(Kind::trouble);
  EXPECT_TRUE(says(trouble.error, Errc::unreachable, address));
  EXPECT_EQ(trouble.address, address);
  server.listen(address);
  greet(client, server);
}

INSTANTIATE_TEST_SUITE_P(On, Dialling, all_schemes(), scheme_name);

TEST(Attempts, ThatHangAreAbandoned) {
  const Binding silent = bind_address(Address::parse("tcp://127.0.0.1:0"), {}, resolve_host);
  Peer client;
  client.dial(silent.address.text());
  EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::unreachable, "no answer"));
}

TEST(Attempts, BackOffFromMillisecondsToHalfASecond) {
  Backoff backoff;
  EXPECT_LT(backoff.next(), 7ms);
  for (int step = 0; step < 8; ++step) static_cast<void>(backoff.next());
  const Duration one = backoff.next();
  EXPECT_TRUE(one >= 300ms && one <= 500ms);
  EXPECT_NE(backoff.next(), one);
  backoff.reset();
  EXPECT_LT(backoff.next(), 7ms);
}

TEST(HostNames, AreResolvedForEachAttemptAndTriedAtEveryAddress) {
  Names names;
  names.set({"127.0.0.1"});
  Peer server{{}, names};
  const std::string address = server.listen("tcp://service.test:0");
  names.set({});
  Peer client{{}, names};
  client.dial(address);
  EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::unreachable, "service.test"));
  names.set({"127.0.0.2", "127.0.0.3", "127.0.0.1"});
  greet(client, server);
}

TEST(HostNames, ThatResolveSlowlyHoldUpNothing) {
  std::promise<void> release;
  const auto is_asked = std::make_shared<std::atomic<bool>>(false);
  const Resolve slow = [is_asked, released = release.get_future().share()](const std::string&) {
    *is_asked = true;
    is_asked->notify_all();
    released.wait();
    return Result<std::vector<std::string>>{Errc::unreachable};
  };
  {
    Peer server;
    Peer client{{}, slow};
    client.dial("tcp://slow.test:1");
    is_asked->wait(false);
    client.dial(server.listen("tcp://127.0.0.1:0"));
    greet(client, server);
  }
  release.set_value();
}

TEST(HostNames, GiveALinkToEachReplica) {
  Peer first;
  Peer second;
  const std::string one = first.listen("tcp://127.0.0.1:0");
  const std::string two = second.listen("tcp://127.0.0.2:" + port_of(one));
  const std::string service = "tcp://service.test:" + port_of(one);
  Names names;
  names.set({"127.0.0.1"});
  Peer client{{}, names};
  client.connect(service, {}, true);
  EXPECT_EQ(client.expect(Kind::resolved).replicas, std::vector{one});
  const Ends old = greet(client, first);

  names.set({"127.0.0.2"});
  EXPECT_EQ(client.expect(Kind::resolved).replicas, (std::vector{one, two}));
  const LinkEvent added = client.await(Kind::dialled);
  EXPECT_EQ(added.address, two);
  client.say(old.dialled, "a replica that left the name keeps its link");
  EXPECT_EQ(first.expect(Kind::packet).link, old.accepted);
  EXPECT_EQ(client.links_of(service), (std::vector{old.dialled, added.link}));

  client.disconnect(service);
  const std::set ended{client.expect(Kind::down).link, client.expect(Kind::down).link};
  EXPECT_EQ(ended, (std::set{old.dialled, added.link}));
}

}  // namespace
}  // namespace towpath::transport::testing
