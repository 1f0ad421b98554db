// Buses over shared memory, as their users see them.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cli/process.hpp"
#include "support.hpp"
#include "support/buses.hpp"
#include "support/relay.hpp"
#include "transport/loop/passage.hpp"
#include "transport/transport.hpp"

namespace towpath::test {
namespace {

using towpath::testing::Program;
using towpath::testing::Scratch;

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// For what raises no event, such as memory being unmapped.
bool comes_true(const std::function<bool()>& holds) {
  for (const Time end = Clock::now() + patience; !holds(); std::this_thread::sleep_for(2ms)) {
    if (Clock::now() > end) return false;
  }
  return true;
}

bool uses_memory(const Bus& bus) { return bus.stats().peers.at(0).shared_memory; }

/// The value, kept after its message is settled.
template <typename T>
T next_of(const Subscription<T>& subscription) {
  return *subscription.receive(patience).value();
}

/// Breaks the links between this process's buses, whose sockets are its only ones of their kind.
void cut_links() {
  for (int descriptor = 3; descriptor < 256; ++descriptor) {
    int type = 0;
    socklen_t size = sizeof type;
    if (::getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) == 0 &&
        type == SOCK_SEQPACKET) {
      ::shutdown(descriptor, SHUT_RDWR);
    }
  }
}

BusOptions quiet(BusOptions options = {}) {
  options.roll_call = false;
  if (!options.on_event) options.on_event = [](const Event& /*event*/) {};
  return options;
}

class SharedMemory : public ::testing::Test {
 protected:
  Scratch folder;
  std::string address = "ipc://" + folder.path("bus");
};

class TwoBuses : public SharedMemory {
 protected:
  TwoBuses() {
    consumer.connect(producer.listen(address));
    out.wait_for_subscribers(1, patience).or_throw();
    consumer.wait_for_peers(1, patience).or_throw();
  }
  void pass_through(std::uint64_t count, std::size_t size) {
    for (std::uint64_t number = 100; number < 100 + count; ++number) {
      out.send(numbered(number, size), patience).or_throw();
      ASSERT_TRUE(next_of(in) == numbered(number, size));
    }
  }

  Bus producer{quiet(patient())};
  Bus consumer{quiet(patient())};
  Publisher<SharedBytes> out = producer.publisher<SharedBytes>("blobs");
  Subscription<SharedBytes> in = consumer.subscribe<SharedBytes>("blobs");
};

TEST_F(TwoBuses, UseItByThemselvesAndSaySo) {
  EXPECT_TRUE(uses_memory(producer));
  EXPECT_TRUE(uses_memory(consumer));
  EXPECT_TRUE(consumer.peer_stats(patience).value().at(0).peers.at(0).shared_memory);
}

TEST_F(TwoBuses, PassEverySizeInOrder) {
  const std::jthread sender{[&] {
    for (std::uint64_t number = 0; number < 120; ++number) {
      out.send(nth_message(number), patience).or_throw();
    }
  }};
  for (std::uint64_t number = 0; number < 120; ++number) {
    ASSERT_TRUE(next_of(in) == nth_message(number)) << number;
  }
}

TEST_F(TwoBuses, PassAFloodOfTextsWithAndWithoutKeys) {
  constexpr std::size_t count = 3000;
  const auto text_of = [](std::size_t number) {
    return std::to_string(number) +
           std::string(number % 1000 == 0 ? 50'000 : 8000 + number % 9, 'x');
  };
  const auto key_of = [](std::size_t number) { return number % 700 == 1 ? "key" : ""; };
  const auto texts_in = consumer.subscribe<std::string>("texts");
  const auto texts_out = producer.publisher<std::string>("texts");
  const std::jthread sender{[&] {
    for (std::size_t number = 0; number < count; ++number) {
      texts_out.send(text_of(number), {.key = key_of(number)}, patience).or_throw();
    }
  }};
  for (std::size_t number = 0; number < count; ++number) {
    const auto delivery = texts_in.receive(patience).value();
    ASSERT_TRUE(*delivery == text_of(number)) << number;
    ASSERT_EQ(delivery.info().key(), key_of(number));
  }
}

TEST_F(TwoBuses, LoseAndRepeatNothingWhenTheirLinkKeepsBreaking) {
  ThreadPool pool{1};
  std::atomic<int> calls{0};
  const auto server = producer.serve<std::string, int>(
      "count", pool, [&](const std::string& /*text*/) { return ++calls; });
  const auto client = consumer.client<std::string, int>("count");
  const std::jthread sender{[&] {
    for (std::uint64_t number = 0; number < 120; ++number) {
      out.send(nth_message(number), patience).or_throw();
    }
  }};
  for (std::uint64_t number = 0; number < 120; ++number) {
    ASSERT_TRUE(next_of(in) == nth_message(number)) << number;
    if (number % 20 != 0) continue;
    const auto reply = client.call(std::string(every_way[number / 20], 'x'), patience);
    cut_links();
    ASSERT_EQ(reply.get(), static_cast<int>(number / 20 + 1));
  }
  EXPECT_TRUE(succeeded(out.flush(patience)));
  EXPECT_EQ(in.receive(0s).code(), Errc::timed_out);
  EXPECT_TRUE(comes_true([&] { return consumer.stats().peers.at(0).reconnects > 0; }));
  EXPECT_TRUE(comes_true([&] { return uses_memory(consumer); }));
}

TEST_F(TwoBuses, CallWithEverySize) {
  ThreadPool pool{1};
  const auto server = producer.serve<std::string, std::string>(
      "echo", pool, [](const std::string& text) { return text; });
  const auto client = consumer.client<std::string, std::string>("echo");
  for (std::size_t number = 0; number < 300; ++number) {
    const std::string text(number < 12 ? every_way[number % 6] : number, char('a' + number % 26));
    ASSERT_TRUE(client.call(text, patience).get() == text);
  }
}

TEST_F(TwoBuses, ReadOpaqueBytesWhereTheyLieAndAnythingElseInACopy) {
  out.send(numbered(1, mebibyte)).or_throw();
  EXPECT_NE(place_of(next_of(in).data()), "");

  const auto nested = consumer.subscribe<std::vector<SharedBytes>>("nested");
  const auto lists = producer.publisher<std::vector<SharedBytes>>("nested");
  lists.send({numbered(2, mebibyte)}).or_throw();
  const SharedBytes parsed = next_of(nested).at(0);
  EXPECT_TRUE(parsed == numbered(2, mebibyte));
  EXPECT_EQ(place_of(parsed.data()), "");
}

TEST_F(TwoBuses, ReadABorrowedBufferWhereItWasFilled) {
  for (const std::size_t size : {std::size_t{40'000}, mebibyte, 5 * mebibyte + 8}) {
    const SharedBytes expected = numbered(1, size);
    Buffer buffer = producer.borrow(size + 100);
    std::ranges::copy(expected, buffer.begin());
    const std::string place = place_of(buffer.data());
    EXPECT_NE(place, "");
    out.send(std::move(buffer).share(size)).or_throw();
    const SharedBytes received = next_of(in);
    EXPECT_TRUE(received == expected);
    EXPECT_EQ(place_of(received.data()), place) << size;
  }
}

TEST_F(SharedMemory, IsNotNeededToBorrowABuffer) {
  Bus bus{{.max_message_bytes = mebibyte}};
  const auto in = bus.subscribe<SharedBytes>("blobs");
  const auto out = bus.publisher<SharedBytes>("blobs");
  for (const std::size_t size : {std::size_t{0}, std::size_t{8}, mebibyte}) {
    Buffer buffer = bus.borrow(size);
    std::ranges::copy(numbered(1, size), buffer.begin());
    out.send(std::move(buffer).share()).or_throw();
    EXPECT_TRUE(next_of(in) == numbered(1, size));
  }
  EXPECT_TRUE(mapped_files().empty());
  EXPECT_THROW(static_cast<void>(bus.borrow(mebibyte + 1)), Exception);
}

TEST_F(TwoBuses, NeverChangeAValueThatIsKept) {
  out.send(numbered(1, mebibyte)).or_throw();
  const SharedBytes kept = next_of(in);
  pass_through(20, mebibyte);
  EXPECT_TRUE(kept == numbered(1, mebibyte));

  // Nor once its link has ended, and the producer cannot know that it is still read.
  consumer.disconnect(address, patience).or_throw();
  consumer.connect(address);
  out.wait_for_subscribers(1, patience).or_throw();
  pass_through(20, mebibyte);
  EXPECT_TRUE(kept == numbered(1, mebibyte));
}

#ifndef TOWPATH_THREAD_SANITIZER  // whose locks a child may inherit held
TEST_F(TwoBuses, NorOneThatAForkedChildKeeps) {
  const SharedBytes expected = numbered(1, mebibyte);
  out.send(expected).or_throw();
  SharedBytes kept = next_of(in);
  std::array<int, 2> gate{};
  ASSERT_EQ(::pipe(gate.data()), 0);
  const pid_t child = ::fork();
  if (child == 0) {
    char word = 0;
    ::_exit(::read(gate[0], &word, 1) == 1 && kept == expected ? 0 : 1);
  }
  kept = {};
  pass_through(20, mebibyte);
  ASSERT_EQ(::write(gate[1], "g", 1), 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  for (const int end : gate) ::close(end);
}
#endif

TEST_F(TwoBuses, GoOnWhenTheConsumerKeepsEverythingAndLendItOnlySoMuch) {
  const SharedBytes message = numbered(1, mebibyte);
  std::vector<SharedBytes> kept;
  while (kept.size() < 110) {
    out.send(message, patience).or_throw();
    kept.push_back(next_of(in));
  }
  EXPECT_NE(place_of(kept[95].data()), "");
  EXPECT_EQ(place_of(kept[96].data()), "");
  EXPECT_TRUE(kept.back() == message);
}

TEST_F(TwoBuses, GiveIdleMemoryBack) {
  const std::set<std::string> at_rest = mapped_files();
  pass_through(3, mebibyte);
  EXPECT_GT(mapped_files().size(), at_rest.size());
  EXPECT_TRUE(comes_true([&] { return mapped_files() == at_rest; }));
}

TEST_F(TwoBuses, PreferItToALaterSocketAndFallBackOnThat) {
  Relay relay{address};
  consumer.connect(relay.address());
  // More than the greetings, so both ends have heard frames of the session there.
  ASSERT_TRUE(comes_true([&] { return relay.bytes_passed() > 400; }));
  pass_through(3, mebibyte);
  EXPECT_TRUE(comes_true([&] { return uses_memory(producer) && uses_memory(consumer); }));

  for (std::uint64_t number = 0; number < 12; ++number) out.send(nth_message(number)).or_throw();
  consumer.disconnect(address, patience).or_throw();
  for (std::uint64_t number = 0; number < 12; ++number) {
    ASSERT_TRUE(next_of(in) == nth_message(number)) << number;
  }
  EXPECT_TRUE(comes_true([&] { return !uses_memory(producer) && !uses_memory(consumer); }));
  pass_through(3, mebibyte);
}

TEST_F(SharedMemory, HoldsOneCopyOfAMessageForFourSubscribers) {
  Bus producer{quiet(patient())};
  producer.listen(address);
  std::vector<Bus> consumers;
  std::vector<Subscription<SharedBytes>> subscriptions;
  while (consumers.size() < 4) {
    Bus& consumer = consumers.emplace_back(quiet(patient()));
    subscriptions.push_back(consumer.subscribe<SharedBytes>("blobs"));
    consumer.connect(address);
  }
  const auto out = producer.publisher<SharedBytes>("blobs");
  out.wait_for_subscribers(4, patience).or_throw();
  out.send(numbered(1, mebibyte)).or_throw();
  std::set<std::string> places;
  std::vector<SharedBytes> kept;
  for (const auto& subscription : subscriptions) {
    const SharedBytes& bytes = kept.emplace_back(next_of(subscription));
    EXPECT_TRUE(bytes == numbered(1, mebibyte));
    places.insert(place_of(bytes.data()));
  }
  EXPECT_EQ(places.size(), 1U);
  EXPECT_NE(*places.begin(), "");
}

TEST_F(SharedMemory, IsNotUsedWithKeys) {
  const KeyPair ours = KeyPair::generate();
  const KeyPair theirs = KeyPair::generate();
  Bus server{quiet(patient({.security = {.keys = ours, .allowed = {theirs.public_key()}}}))};
  Bus client{quiet(patient({.security = {.keys = theirs}}))};
  client.connect(server.listen(address), {.server_key = ours.public_key()});
  client.wait_for_peers(1, patience).or_throw();
  EXPECT_FALSE(uses_memory(client));
  EXPECT_TRUE(mapped_files().empty());
}

TEST_F(SharedMemory, GivesWayToTheRingOrTheSocketWhereItCannotBeHad) {
  for (const bool has_ring : {true, false}) {
    Program producer{{SHM_PEER, "send-limited", address, has_ring ? "600000" : "1000"}};
    Bus consumer{quiet(patient())};
    const auto in = consumer.subscribe<SharedBytes>("blobs");
    consumer.connect(address);
    EXPECT_TRUE(next_of(in) == numbered(1, 3'000'000));
    EXPECT_EQ(uses_memory(consumer), has_ring);
    const auto exit = producer.wait();
    EXPECT_EQ(exit.code, 0);
    EXPECT_EQ(exit.err, "");
  }
}

TEST_F(SharedMemory, OfAProducerKilledInMidWriteYieldsWholeMessagesAndIsReleased) {
  Bus consumer{quiet(patient())};
  const auto in = consumer.subscribe<SharedBytes>("blobs");
  Program producer{{SHM_PEER, "die-writing", consumer.listen(address)}};
  SharedBytes kept;
  for (std::uint64_t number = 0; number < 12; ++number) {
    const SharedBytes message = next_of(in);
    ASSERT_TRUE(message == nth_message(number)) << number;
    if (number == 4) kept = message;
  }
  EXPECT_EQ(producer.wait().code, -SIGKILL);
  EXPECT_TRUE(comes_true([&] { return !consumer.stats().peers.at(0).connected; }));
  EXPECT_EQ(in.receive(0s).code(), Errc::timed_out);
  EXPECT_TRUE(kept == nth_message(4));
  kept = {};
  EXPECT_TRUE(comes_true([&] { return mapped_files().empty(); }));
  static_cast<void>(consumer.close(0s));
}

/// A bare transport, and another process that has sent it one packet and reads nothing.
class BareLink : public SharedMemory {
 protected:
  BareLink() {
    sockets.set_deadline(end);
    poll_until(2);
  }
  void poll_until(std::size_t count) {
    while (Clock::now() < end && events.size() < count) sockets.wait(events);
  }

  transport::Transport sockets{{}};
  Program writer{{SHM_PEER, "overfill-ring", sockets.listen(address)}};
  std::vector<transport::LinkEvent> events;
  const Time end = Clock::now() + patience;
};

TEST_F(BareLink, NeverShowsAPacketWhoseWriterWasKilledHalfWay) {
  writer.write("go on\n");
  writer.await_out("written");
  writer.signal(SIGKILL);
  poll_until(3);
  ASSERT_EQ(events.size(), 3U);
  EXPECT_TRUE(events[1].packet.head == numbered(1, 100));
  EXPECT_EQ(events[2].kind, transport::LinkEvent::Kind::down);
  EXPECT_TRUE(mapped_files().empty());
}

TEST_F(BareLink, EndsIfThePeerLeavesEverythingUnread) {
  sockets.send(events.at(0).link, std::vector<protocol::Packet>(300, {numbered(1, mebibyte)}));
  poll_until(4);
  ASSERT_EQ(events.size(), 4U);
  EXPECT_EQ(events[2].error.value().code(), Errc::protocol_error);
  EXPECT_EQ(events[3].kind, transport::LinkEvent::Kind::down);
  EXPECT_TRUE(mapped_files().empty());
}

TEST_F(SharedMemory, ThatAKilledMemberHeldGoesToAnotherAndIsReleased) {
  Bus producer{quiet({.peer_timeout = 2s})};
  const auto out = producer.publisher<SharedBytes>("blobs");
  Program member{{SHM_PEER, "hold", producer.listen(address)}};
  for (std::uint64_t number = 0; number < 6; ++number) out.send(nth_message(number)).or_throw();
  member.await_out("holds 6");
  member.signal(SIGSTOP);
  for (std::uint64_t number = 6; number < 18; ++number) out.send(nth_message(number)).or_throw();
  // While it reads nothing, no more is sent or shared than the budget allows.
  std::uint64_t sent = 18;
  while (sent < 100 && out.send(nth_message(sent), 0s)) ++sent;
  std::size_t shared_bytes = 0;
  for (const MappedFile& file : read_map()) shared_bytes += file.end - file.start;
  EXPECT_LT(sent, 50U);
  EXPECT_LT(shared_bytes, 32 * mebibyte);
  member.signal(SIGKILL);

  const auto in = producer.subscribe<SharedBytes>("blobs", {.group = "workers"});
  std::set<std::uint64_t> seen;
  while (seen.size() < sent) {
    const auto delivery = in.receive(patience).value();
    const std::uint64_t number = delivery.info().id().sequence - 1;
    EXPECT_TRUE(*delivery == nth_message(number));
    EXPECT_TRUE(number >= 6 || delivery.info().redelivered());
    EXPECT_TRUE(seen.insert(number).second);
  }
  EXPECT_TRUE(succeeded(out.close(patience)));
  EXPECT_TRUE(comes_true([&] { return mapped_files().empty(); }));
}

}  // namespace
}  // namespace towpath::test
