#include <atomic>

#include "support.hpp"

namespace towpath::transport::testing {
namespace {

class Links : public EachScheme {
 protected:
  void SetUp() override {
    address = server->listen(fresh_address());
    client->dial(address);
    ends = greet(*client, *server);
  }

  std::optional<Peer> server{std::in_place};
  std::optional<Peer> client{std::in_place};
  std::string address;
  Ends ends;
};

SharedBytes patterned(std::size_t size) {
  Bytes bytes(size + 1);
  for (std::size_t index = 0; index < bytes.size(); index += 7) bytes[index] = std::byte(index);
  return SharedBytes{std::move(bytes)}.slice(1);  // at an odd address
}

TEST_P(Links, CarryPartsOfEverySizeWholeAndAligned) {
  for (const std::size_t size : {std::size_t{1}, std::size_t{33}, std::size_t{8191},
                                 std::size_t{8193}, protocol::max_part_bytes}) {
    SCOPED_TRACE(size);
    const Packet sent{patterned(size), patterned(size - 1)};
    client->send(ends.dialled, sent);
    server->send(ends.accepted, server->expect(Kind::packet).packet);
    const LinkEvent echo = client->expect(Kind::packet);
    EXPECT_EQ(echo.link, ends.dialled);
    EXPECT_TRUE(echo.packet.head == sent.head && echo.packet.body == sent.body);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(echo.packet.head.data()) % 8, 0U);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(echo.packet.body.data()) % 8, 0U);
  }
}

TEST_P(Links, CarryManyPacketsSentTogetherInOrder) {
  std::vector<Packet> sent;
  for (std::size_t number = 1; number <= 50; ++number) {
    sent.push_back({patterned(number), patterned(number % 20 == 0 ? 0 : 2000 * number)});
  }
  client->send(ends.dialled, sent);
  for (const Packet& expected : sent) {
    const Packet packet = server->expect(Kind::packet).packet;
    EXPECT_TRUE(packet.head == expected.head && packet.body == expected.body);
  }
}

TEST_P(Links, ReleaseALargePartOnceItHasGone) {
  const Bytes memory(100'000);
  const auto is_released = std::make_shared<std::atomic<bool>>(false);
  const auto release = [is_released](const void*) {
    *is_released = true;
    is_released->notify_all();
  };
  client->send(ends.dialled, {SharedBytes{{memory.data(), release}, memory}});
  EXPECT_EQ(server->expect(Kind::packet).packet.head.size(), memory.size());
  is_released->wait(false);
}

TEST_P(Links, MissNoWakeUpWhileBothEndsSendAndPoll) {
  const auto chatter = [](Peer& peer, LinkId link) {
    for (int round = 0; round < 1500; ++round) {
      peer.say(link, std::to_string(round));
      ASSERT_EQ(peer.hear(), std::to_string(round));
    }
  };
  const std::jthread other{[&] { chatter(*server, ends.accepted); }};
  chatter(*client, ends.dialled);
}

TEST_P(Links, QueueWithoutLimitAndInOrder) {
  for (int index = 0; index < 5000; ++index) client->say(ends.dialled, std::to_string(index));
  for (int index = 0; index < 5000; ++index) ASSERT_EQ(server->hear(), std::to_string(index));
}

TEST_P(Links, DeliverAListenersLastPacketsBeforeDown) {
  Transport late{{}};
  late.connect(address, {}, false);
  late.send(poll_until(late, Kind::dialled).back().link, {SharedBytes{std::string{"hi"}}});
  const LinkId link = server->expect(Kind::accepted).link;
  for (int index = 0; index < 1000; ++index) server->say(link, "last words");
  server.reset();
  const std::vector<LinkEvent> events = poll_until(late, Kind::down);
  EXPECT_EQ(events.size(), 1001U);
  EXPECT_EQ(events.back().address, address);
}

TEST_P(Links, DeliverADiallersLastPacketsBeforeDown) {
  for (int index = 0; index < 200; ++index) client->say(ends.dialled, "last words");
  client.reset();
  for (int index = 0; index < 200; ++index) ASSERT_EQ(server->hear(), "last words");
  EXPECT_EQ(server->expect(Kind::down).link, ends.accepted);
}

TEST_P(Links, ComeBackAsNewOnesWhenTheListenerDoes) {
  server->disconnect(address);
  EXPECT_EQ(server->expect(Kind::down).link, ends.accepted);
  EXPECT_EQ(server->listen(address), address);
  EXPECT_EQ(client->expect(Kind::down).link, ends.dialled);
  client->say(ends.dialled, "for a link that has ended");
  const Ends again = greet(*client, *server);
  EXPECT_NE(again.dialled, ends.dialled);
  EXPECT_NE(again.accepted, ends.accepted);
}

TEST_P(Links, AreDialledAgainAfterADrop) {
  client->confirm(ends.dialled);
  client->drop(ends.dialled);
  EXPECT_EQ(server->expect(Kind::down).link, ends.accepted);
  EXPECT_NE(greet(*client, *server).dialled, ends.dialled);
}

TEST_P(Links, AreHungUpOnByAListenerThatDropsThemAfterItsLastWords) {
  Peer other;
  other.dial(address);
  const Ends others = greet(other, *server);
  server->say(ends.accepted, "last words");
  server->drop(ends.accepted);
  client->say(ends.dialled, "unheard");
  EXPECT_EQ(client->hear(), "last words");
  EXPECT_EQ(client->expect(Kind::down).link, ends.dialled);
  other.say(others.dialled, "still there");
  EXPECT_EQ(server->hear(), "still there");
}

TEST_P(Links, EndForGoodOnDisconnect) {
  client->dial(address);  // a second time changes nothing
  EXPECT_EQ(client->links_of(address), std::vector{ends.dialled});
  EXPECT_EQ(server->links_of(address), std::vector{ends.accepted});
  client->disconnect(address);
  EXPECT_EQ(client->expect(Kind::down).link, ends.dialled);
  EXPECT_EQ(server->expect(Kind::down).link, ends.accepted);
  EXPECT_TRUE(server->links_of(address).empty());
  EXPECT_TRUE(says(thrown_by([&] { client->disconnect(address); }), Errc::not_found, address));
}

TEST_P(Links, HaveTheirAddressToThemselves) {
  EXPECT_TRUE(says(thrown_by([&] { client->listen(address); }), Errc::address_in_use, address));
  client->say(ends.dialled, "still here");
  EXPECT_EQ(server->await(Kind::packet).link, ends.accepted);
}

INSTANTIATE_TEST_SUITE_P(On, Links, all_schemes(), scheme_name);

TEST(AcceptedLink, CountsBytesThatArrive) {
  Peer server;
  Peer client;
  client.dial(server.listen("tcp://127.0.0.1:0"));
  const Ends ends = greet(client, server);
  const std::uint64_t at_server = server.bytes_received(ends.accepted);
  const std::uint64_t at_client = client.bytes_received(ends.dialled);
  client.say(ends.dialled, std::string(1000, 'x'));
  server.say(ends.accepted, server.hear() + std::string(1000, 'y'));
  client.hear();
  EXPECT_GE(server.bytes_received(ends.accepted), at_server + 1000);
  EXPECT_GE(client.bytes_received(ends.dialled), at_client + 2000);
}

TEST(AcceptedLink, GoesDownWhileAnotherKeepsTheSocketBusy) {
  Transport server{{}};
  const std::string address = server.listen("tcp://127.0.0.1:0");
  Peer busy;
  busy.dial(address);
  const LinkId loud = busy.await(Kind::dialled).link;
  {
    Peer brief;
    brief.dial(address);
    const LinkId link = brief.await(Kind::dialled).link;
    for (int index = 0; index < 200; ++index) brief.say(link, "brief");
  }
  int brief_packets = 0;
  bool is_down = false;
  for (const Time limit = Clock::now() + patience; !is_down && Clock::now() < limit;) {
    for (int index = 0; index < 300; ++index) busy.say(loud, "loud");
    std::vector<LinkEvent> events;
    poll_once(server, limit, events);
    for (const LinkEvent& event : events) {
      is_down = is_down || event.kind == Kind::down;
      if (!is_down && as_text(event.packet.head.view()) == "brief") ++brief_packets;
    }
  }
  EXPECT_TRUE(is_down);
  EXPECT_EQ(brief_packets, 200);
}

TEST(Polling, EndsAtADeadlineThatAnotherThreadSets) {
  Transport transport{{}};
  const Time deadline = Clock::now() + 2ms;
  const std::jthread setter{[&] { transport.set_deadline(deadline); }};
  std::vector<LinkEvent> events;
  transport.wait(events);
  EXPECT_GE(Clock::now(), deadline);
}

TEST(Polling, AndAReaderTakeTurnsAndKeepTheOrder) {
  const auto reader_poller = std::make_shared<ReaderPoller>();
  Transport server{{}, resolve_host, reader_poller};
  Peer client;
  client.dial(server.listen("tcp://127.0.0.1:0"));
  const LinkId link = client.await(Kind::dialled).link;
  client.say(link, "hello");
  const std::size_t earlier = poll_until(server, Kind::packet).size();

  const Time limit = Clock::now() + patience;
  server.set_deadline(limit);
  for (std::size_t turn = 0; turn < 20; ++turn) {
    client.say(link, std::to_string(turn));
    std::vector<LinkEvent> events;
    std::uint64_t place = 0;
    while (events.empty() && Clock::now() < limit) {
      if (turn % 2 == 0) reader_poller->wait(limit);
      place = turn % 2 == 0 ? server.serve_reader(events) : server.wait(events);
    }
    ASSERT_EQ(events.size(), 1U);
    EXPECT_EQ(place, earlier + turn);
    EXPECT_EQ(as_text(events[0].packet.head), std::to_string(turn));
  }
  reader_poller->interrupt();
  reader_poller->wait(Time::max());
  std::vector<LinkEvent> events;
  server.serve_reader(events);
  EXPECT_TRUE(events.empty());
}

TEST(Polling, GetsWhatABusyReaderLeavesWhetherOrNotThatComesBack) {
  const Folder folder;
  const auto reader_poller = std::make_shared<ReaderPoller>();
  Transport server{{}, resolve_host, reader_poller};
  Peer client;
  client.dial(server.listen("ipc://" + folder / "bus"));
  const Time limit = Clock::now() + patience;
  std::vector<LinkEvent> events;
  std::optional<LinkId> link;
  {
    // The listener has to answer before there is a link in shared memory.
    const std::jthread polling{[&] { poll_until(server, Kind::packet); }};
    link = client.await(Kind::dialled).link;
    client.say(*link, "hello");
  }

  for (int turn = 0; turn < 20; ++turn) {
    client.say(*link, std::to_string(turn));
    for (events.clear(); events.empty() && Clock::now() < limit;) {
      if (turn % 3 == 2) {
        poll_once(server, limit, events);
      } else {
        reader_poller->wait(limit);
        server.serve_reader(events, true);
      }
    }
    ASSERT_EQ(events.size(), 1U) << turn;
    EXPECT_EQ(as_text(events[0].packet.head), std::to_string(turn));
    EXPECT_TRUE(events[0].packet.is_from_memory);
  }
}

TEST(Polling, EndsAtItsDeadlineOrAnEarlierWake) {
  Transport transport{{}};
  std::vector<LinkEvent> events;
  for (const Duration span : {Duration{300us}, Duration{2500us}}) {
    const Time deadline = Clock::now() + span;
    poll_once(transport, deadline, events);
    EXPECT_GE(Clock::now(), deadline);
  }
  transport.wake();
  poll_once(transport, Time::max(), events);
  EXPECT_TRUE(events.empty());
}

}  // namespace
}  // namespace towpath::transport::testing
