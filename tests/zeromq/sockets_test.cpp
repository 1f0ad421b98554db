#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <set>
#include <towpath/codecs/fields.hpp>
#include <towpath/interop/zeromq.hpp>
#include <towpath/runtime/select.hpp>
#include <towpath/runtime/thread_pool.hpp>
#include <zmq_addon.hpp>

#include "cli/process.hpp"

namespace towpath::testing {
namespace {

using namespace std::chrono_literals;

class PlainSockets : public ::testing::Test {
 protected:
  template <typename Handle>
  static zeromq::Endpoints to(const Handle& listener) {
    return {.connect = listener.addresses()};
  }
  zmq::socket_t raw(zmq::socket_type type, const std::string& address) {
    zmq::socket_t socket{context, type};
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::rcvhwm, 1);
    if (type == zmq::socket_type::sub) socket.set(zmq::sockopt::subscribe, "");
    socket.connect(address);
    return socket;
  }

  const Wait patiently = 60s;
  const zeromq::Endpoints any_port{.listen = {"tcp://127.0.0.1:0"}};
  const Channel<Error> errors{1000};
  const std::function<void(const Error&)> collect = [this](const Error& error) {
    static_cast<void>(errors.send(error, 0s));
  };
  zmq::context_t context;
};

TEST_F(PlainSockets, ReportWhatDoesNotDecodeAndGoOn) {
  const auto numbers = zeromq::pull<std::int32_t>(any_port, {.on_error = collect});
  zmq::socket_t peer = raw(zmq::socket_type::push, numbers.addresses()[0]);
  const auto seven = zmq::str_buffer("\7\0\0\0");
  zmq::send_multipart(peer, std::array{zmq::str_buffer("short"), zmq::str_buffer("\7")});
  zmq::send_multipart(peer, std::array{seven, seven, seven});
  peer.send(seven);
  EXPECT_EQ(*numbers.receive(patiently).value(), 7);
  EXPECT_EQ(numbers.stats().undecodable, 2U);
  EXPECT_EQ(errors.receive(0s)->detail("topic"), "short");
  EXPECT_NE(errors.receive(0s)->message().find("more than two frames"), std::string::npos);
}

TEST_F(PlainSockets, CarryATypeThatHasNoDefaultCodec) {
  struct Berth {
    std::string name;
  };
  const auto codec = codecs::fields(&Berth::name);
  const auto berths = zeromq::pull<Berth>(any_port, codec);
  const auto sender = zeromq::push<Berth>(to(berths), codec);
  ASSERT_TRUE(sender.send(Berth{"north"}, patiently));
  const Berth kept = berths.receive(patiently).value().value();
  EXPECT_EQ(kept.name, "north");
}

TEST_F(PlainSockets, FeedAKeyedDrainThatOutlivesAFailure) {
  const auto numbers = zeromq::pull<int>(any_port, {.on_error = collect});
  const auto sender = zeromq::push<int>(to(numbers));
  std::array<int, 2> next{0, 1};
  std::atomic<int> seen{0};
  const ThreadPool pool{2};
  auto done = pool.drain(numbers,
                         [&](int number, std::string_view topic) {
                           int& expected = next.at(topic == "odd" ? 1 : 0);
                           EXPECT_EQ(number, std::exchange(expected, expected + 2));
                           if (++seen == 1000) numbers.close();
                           if (number == 13) throw std::runtime_error{"unlucky"};
                         },
                         {.key = [](int, std::string_view topic) { return std::string{topic}; }});
  for (int number = 0; number < 1000; ++number) {
    ASSERT_TRUE(sender.send_on(number % 2 == 0 ? "even" : "odd", number));
  }
  done.get();
  EXPECT_EQ(next, (std::array{1000, 1001}));
  EXPECT_EQ(numbers.stats().failed, 1U);
  EXPECT_NE(errors.receive(0s)->message().find("unlucky"), std::string::npos);
  EXPECT_EQ(numbers.receive().code(), Errc::closed);
}

TEST_F(PlainSockets, LoseNothingWithTinyBudgetsAndSeveralSenders) {
  const auto sender = zeromq::push<std::string>(any_port, {.budget_bytes = 4000});
  const auto receiver = zeromq::pull<std::string>(to(sender), {.budget_bytes = 1});
  const auto produce = [&](char mark) {
    for (std::size_t size = 1; size <= 1500; ++size)
      ASSERT_TRUE(sender.send(std::string(size, mark)));
  };
  const std::jthread first{produce, 'a'};
  const std::jthread second{produce, 'b'};
  std::map<char, std::size_t> last;
  for (int index = 0; index < 3000; ++index) {
    const auto text = receiver.receive(patiently).value();
    EXPECT_EQ(text->size(), ++last[text->front()]);
  }
}

TEST_F(PlainSockets, WaitForAPeerAndFindOneThatRestarts) {
  const Scratch scratch;
  const std::string address = "ipc://" + scratch.path("pull");
  const auto sender = zeromq::push<std::string>({.connect = {address}}, {.on_error = collect});
  EXPECT_EQ(sender.send("early", 0s).code(), Errc::timed_out);
  EXPECT_EQ(errors.receive(patiently)->code(), Errc::unreachable);
  for (const char* text : {"first", ""}) {
    const auto receiver = zeromq::pull<std::string>({.listen = {address}});
    // What is sent before the sender has seen the old connection end is lost.
    Result<zeromq::Message<std::string>> heard = Errc::timed_out;
    for (const Time limit = patiently.deadline(); !heard && Clock::now() < limit;) {
      ASSERT_TRUE(sender.send(text, patiently));
      heard = receiver.receive(10ms);
    }
    EXPECT_EQ(*heard.value(), text);
  }
}

TEST_F(PlainSockets, SubscribeToSeveralPublishers) {
  const auto one = zeromq::pub<int>(any_port);
  const auto two = zeromq::pub<int>(any_port);
  const auto both = zeromq::sub<int>({.connect = {one.addresses()[0], two.addresses()[0]}});
  ASSERT_TRUE(one.wait_for_subscribers(1, patiently) && one.send(1));
  ASSERT_TRUE(two.wait_for_subscribers(1, patiently) && two.send(2));
  EXPECT_EQ(one.wait_for_subscribers(2, 0s).code(), Errc::timed_out);
  std::set<int> heard;
  for (int turn = 0; turn < 2; ++turn) {
    select(on_receive(both, [&](Result<zeromq::Message<int>> got) { heard.insert(**got); }));
  }
  EXPECT_EQ(heard, (std::set{1, 2}));
}

TEST_F(PlainSockets, WaitForAStalledSubscriberAndCountWhatIsLeft) {
  const SharedBytes megabyte{Bytes(std::size_t{1} << 20)};
  const auto publisher =
      zeromq::pub<SharedBytes>(any_port, {.budget_bytes = 100 * megabyte.size()});
  const zmq::socket_t stalled = raw(zmq::socket_type::sub, publisher.addresses()[0]);
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  int sent = 0;
  while (sent < 1000 && publisher.send(megabyte, 0s)) ++sent;
  EXPECT_GE(sent, 100);
  EXPECT_LT(sent, 200);
  const Status closed = publisher.close(0s);
  ASSERT_EQ(closed.code(), Errc::undelivered);
  EXPECT_GT(std::stoi(closed.error().detail("count").value()), 50);
  EXPECT_EQ(publisher.send(megabyte).code(), Errc::closed);
}

TEST_F(PlainSockets, SkipAStalledSubscriberIfAsked) {
  const SharedBytes megabyte{Bytes(std::size_t{1} << 20)};
  const auto publisher = zeromq::pub<SharedBytes>(
      any_port, {.drop_when_behind = true, .linger = 0s, .on_error = collect});
  const zmq::socket_t stalled = raw(zmq::socket_type::sub, publisher.addresses()[0]);
  ASSERT_TRUE(publisher.wait_for_subscribers(1, patiently));
  for (int index = 0; index < 1000; ++index) ASSERT_TRUE(publisher.send(megabyte, 0s));
  EXPECT_LT(megabyte.owner().use_count(), 300);
}

TEST_F(PlainSockets, CountEachPrefixOfEachSubscriberOnceAndUntilItLeaves) {
  const auto news = zeromq::pub<std::string>(any_port);
  {
    zmq::socket_t twice = raw(zmq::socket_type::sub, news.addresses()[0]);
    for (const char* prefix : {"", "a", "a", "b"}) twice.set(zmq::sockopt::subscribe, prefix);
    ASSERT_TRUE(news.wait_for_subscribers(3, patiently));
    EXPECT_EQ(news.wait_for_subscribers(4, 50ms).code(), Errc::timed_out);
  }
  const Wait limit = patiently.started();
  while (news.wait_for_subscribers(1, 0s)) ASSERT_LT(Clock::now(), limit.deadline());
}

/// A sender over ipc whose receiver has stopped reading, with the last messages in the kernel.
class PlainIpc : public PlainSockets {
 protected:
  static constexpr int count = 400;
  const std::string payload = std::string(100, 'x');
  const Scratch scratch;
  const std::string address = "ipc://" + scratch.path("plain");
  const zeromq::Receiver<std::string> stalled =
      zeromq::pull<std::string>({.listen = {address}}, {.budget_bytes = 1, .on_error = collect});
};

TEST_F(PlainIpc, ASenderThatClosesWaitsUntilAllWasRead) {
  const auto sender = zeromq::push<std::string>({.connect = {address}}, {.linger = 60s});
  for (int sent = 0; sent < count; ++sent) ASSERT_TRUE(sender.send(payload, patiently));
  const Channel<Status> closed{1};
  const std::jthread closer{[&] { closed.send(sender.close(patiently)).or_throw(); }};
  EXPECT_EQ(closed.receive(100ms).code(), Errc::timed_out);
  for (int taken = 0; taken < count; ++taken) ASSERT_TRUE(stalled.receive(patiently)) << taken;
  EXPECT_TRUE(closed.receive(patiently).value());
}

TEST_F(PlainIpc, ASenderThatCannotWaitSaysSo) {
  const auto sender = zeromq::push<std::string>({.connect = {address}}, {.linger = 0s});
  for (int sent = 0; sent < count; ++sent) ASSERT_TRUE(sender.send(payload, patiently));
  EXPECT_EQ(sender.close(patiently).code(), Errc::timed_out);
}

TEST_F(PlainIpc, AReceiverReportsWhatAnotherSenderLostByHangingUp) {
  zmq::socket_t sender = raw(zmq::socket_type::push, address);
  sender.set(zmq::sockopt::linger, -1);
  sender.send(zmq::buffer(payload));
  ASSERT_TRUE(stalled.receive(patiently));
  for (int sent = 0; sent < count; ++sent) sender.send(zmq::buffer(payload));
  sender.close();
  context.close();
  // libzmq loses the rest only if it sees the hang-up before the receiver makes room.
  int taken = 0;
  for (const Wait limit = patiently.started(); taken < count;) {
    if (const Result<Error> error = errors.receive(taken == 0 ? 100ms : 0ms)) {
      EXPECT_EQ(error->code(), Errc::undelivered);
      break;
    }
    ASSERT_LT(Clock::now(), limit.deadline()) << "a silent loss, after " << taken;
    taken += stalled.receive(1ms) ? 1 : 0;
  }
}

TEST_F(PlainSockets, AdmitOnlyListedKeys) {
  const KeyPair server = KeyPair::generate();
  const KeyPair client = KeyPair::generate();
  const auto receiver =
      zeromq::pull<int>({.listen = any_port.listen, .security = {server, {client.public_key()}}},
                        {.on_error = collect});
  const auto sender_with = [&](const KeyPair& keys) {
    return zeromq::push<int>({{}, receiver.addresses(), server.public_key(), {keys}},
                             {.on_error = collect});
  };
  const auto stranger = sender_with(KeyPair::generate());
  EXPECT_EQ(errors.receive(patiently)->code(), Errc::refused);
  EXPECT_EQ(stranger.send(1, 0s).code(), Errc::timed_out);
  ASSERT_TRUE(sender_with(client).send(2, patiently));
  EXPECT_EQ(*receiver.receive(patiently).value(), 2);
}

TEST_F(PlainSockets, RefuseABadSetUpOrAnOversizedMessage) {
  for (const char* address : {"tcp://*:0", "tcp://127.0.0.1:70000", "inproc://name"}) {
    EXPECT_THROW(static_cast<void>(zeromq::pull<int>({.listen = {address}})), Exception) << address;
  }
  EXPECT_THROW(static_cast<void>(zeromq::push<int>({})), Exception);
  EXPECT_THROW(static_cast<void>(zeromq::pull<int>(any_port, {.prefixes = {"a"}})), Exception);
  const auto small = zeromq::pub<std::string>(any_port, codecs::string, {.max_message_bytes = 4});
  EXPECT_TRUE(small.send("four"));
  EXPECT_EQ(small.send("five!").code(), Errc::limit_exceeded);
}

TEST_F(PlainSockets, MayBeDroppedByTheirOwnHook) {
  const Scratch scratch;
  const Channel<zeromq::Receiver<int>> held{1};
  const Channel<bool> dropped{1};
  const auto drop = [held, dropped](const Error&) {
    static_cast<void>(held.receive());
    static_cast<void>(dropped.send(true));
  };
  ASSERT_TRUE(held.send(
      zeromq::pull<int>({.connect = {"ipc://" + scratch.path("absent")}}, {.on_error = drop})));
  EXPECT_TRUE(dropped.receive(patiently));
}

TEST_F(PlainSockets, SayClosedInAForkedChild) {
  const auto receiver = zeromq::pull<int>(any_port);
  const auto sender = zeromq::push<int>(to(receiver));
  ASSERT_TRUE(sender.send(1, patiently) && receiver.receive(patiently));
  const pid_t child = ::fork();
  if (child == 0) {
    const bool is_right =
        sender.send(2).code() == Errc::closed && receiver.receive().code() == Errc::closed;
    sender.close().or_throw();
    receiver.close();
    ::_exit(is_right ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  ASSERT_TRUE(sender.send(3));
  EXPECT_EQ(*receiver.receive(patiently).value(), 3);
}

}  // namespace
}  // namespace towpath::testing
