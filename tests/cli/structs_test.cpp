#include <towpath/bus/rounds.hpp>
#include <towpath/interop/relay.hpp>
#include <towpath/runtime.hpp>

#include "codecs/plain_structs.hpp"
#include "command.hpp"
#include "keys/support.hpp"

namespace towpath::testing {
namespace {

class Structs : public Command {
 protected:
  const plain::Trip trip{"ada", 1250, {{51.5, -0.25}}, "rain"};
  const std::string line =
      R"({"rider":"ada","cents":1250,"stops":[{"lat":51.5,"lon":-0.25}],"note":"rain"})"
      "\n";
  ThreadPool pool{1};
};

struct FirstTrip {
  std::string rider;
};
struct TurnedStop {
  double lon;
  double lat;
};

TEST_F(Structs, SubPrintsEachTypeAsJson) {
  const auto out = bus.publisher<plain::Trip>("t.trip");
  const auto counts = bus.publisher<std::uint16_t>("t.count");
  Program sub{linked({"sub", "t.*", "--producers", "2"})};
  ASSERT_TRUE(out.send(trip) && out.finish());
  ASSERT_TRUE(counts.send(std::uint16_t{300}) && counts.finish());
  EXPECT_EQ(sub.wait().out, line + "300\n");
}

TEST_F(Structs, PubSendsTheFullestTypeThatSubscribersWant) {
  const auto old = bus.subscribe<FirstTrip>("t.>");
  const auto current = bus.subscribe<plain::Trip>("t.*");
  const auto other = bus.subscribe<plain::Stop>("t");
  Program pub{linked({"pub", "t.a", scratch.write("in", line + "\n" + line + R"({"rider":7})")})};
  for (int count = 0; count < 2; ++count) {
    EXPECT_EQ(*current.receive().value(), trip);
    EXPECT_EQ(old.receive().value()->rider, "ada");
  }
  EXPECT_TRUE(ended(pub.wait(), 1, "in:4: in rider: expected a string, found 7"));
}

TEST_F(Structs, PubWaitsToLearnTheTypeAndTakesAnArrayForAVector) {
  Program pub{linked({"pub", "t", scratch.write("in", "[1,2]\n\n[]\n"), "--finish"})};
  EXPECT_EQ(pub.await_err("waiting for a subscriber to "), "t");
  std::vector<std::vector<int>> lists;
  for (const auto& list : bus.subscribe<std::vector<int>>("t")) lists.push_back(*list);
  EXPECT_EQ(lists, (std::vector<std::vector<int>>{{1, 2}, {}}));
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Structs, PubDoesNotTakeATapForItsSubscriber) {
  const auto tap = bus.tap<SharedBytes>("t", codecs::raw());
  Program pub{linked({"pub", "t", scratch.write("in", line)})};
  EXPECT_EQ(pub.await_err("waiting for a subscriber to "), "t");
  const auto in = bus.subscribe<plain::Trip>("t");
  EXPECT_EQ(*in.receive().value(), trip);
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Structs, PubLearnsFromARelayTheTypeOfASubscriberThatMayNotBeAsked) {
  const KeyPair keys = KeyPair::generate();
  const test::Keyed owner{"owner"};
  test::Hub guarded{owner};
  guarded.bus.keyring().admit(keys.public_key(), {.publish = {"t"}});
  const auto in = guarded.bus.subscribe<plain::Trip>(">");
  keys.save(scratch.path("relay.key"));
  Relay relay{{.bus = test::patient({.security = {.keys = keys, .allowed = {keys.public_key()}},
                                     .on_event = [](const Event&) {}})}};
  relay.connect(guarded.address, {.server_key = guarded.key()});

  Program pub{alone({"pub", "t", scratch.write("in", line), "--timeout=20", "--key",
                     scratch.path("relay.key"), "--connect", relay.listen("tcp://127.0.0.1:0"),
                     "--server-key", scratch.path("relay.key")})};
  EXPECT_EQ(*in.receive(test::patience).value(), trip);
  EXPECT_TRUE(ended(pub.wait(), 0));
  const SubscriptionStats shown = relay.bus().stats().subscriptions.at(0);
  EXPECT_EQ(shown.pattern, "t");  // all that the relay may publish to it
  EXPECT_TRUE(test::mentions(shown.last_error, "it is hub's"));
  static_cast<void>(relay.close(test::patience));
  EXPECT_TRUE(relay.bus().stats().subscriptions.empty());
}

/// `pub` links to two buses, and may ask only one of them for its statistics.
class PartlyAsked : public Structs {
 protected:
  [[nodiscard]] Words pub_words(const std::string& open_address) const {
    user.keys.save(scratch.path("user.key"));
    open.keys.save(scratch.path("open.key"));
    guarded.keys.save(scratch.path("guarded.key"));
    guarded.bus.keyring().admit(user.key(), {.publish = {"t"}});
    return alone({"pub", "t", scratch.write("in", line), "--timeout=20", "--key",
                  scratch.path("user.key"), "--connect", open_address, "--server-key",
                  scratch.path("open.key"), "--connect", guarded.address, "--server-key",
                  scratch.path("guarded.key")});
  }

  test::Keyed user{"user"};
  test::Keyed owner{"owner"};
  test::Hub open{user};
  test::Hub guarded{owner};
};

TEST_F(PartlyAsked, PubSendsStringsToASubscriberThatItMayNotAsk) {
  const auto in = guarded.bus.subscribe<std::string>("t");
  Program pub{pub_words(open.address)};
  EXPECT_EQ(*in.receive(test::patience).value() + '\n', line);
  EXPECT_TRUE(ended(pub.wait(), 0, "the right `stats`"));
}

TEST_F(PartlyAsked, PubStillLearnsTheTypeAtAPeerThatStartsAfterOneHasRefused) {
  const std::string later = "ipc://" + scratch.path("later");
  Program pub{pub_words(later)};
  pub.await_err("right `stats`");
  const auto in = open.bus.subscribe<plain::Trip>("t");
  open.bus.listen(later);
  EXPECT_EQ(*in.receive(test::patience).value(), trip);
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(PartlyAsked, PubStillLearnsTheTypeOfALateSubscriberThatItMayAsk) {
  Program pub{pub_words(open.address)};
  pub.await_err("waiting for a subscriber");
  const auto in = open.bus.subscribe<plain::Trip>("t");
  EXPECT_EQ(*in.receive(test::patience).value(), trip);
  EXPECT_TRUE(ended(pub.wait(), 0));
}

TEST_F(Structs, TapShowsThemAsJson) {
  const auto out = bus.publisher<plain::Stop>("t", {.min_destinations = 0});
  Program tap{linked({"tap", "t", "--count", "1"})};
  const std::jthread sender{[&](const std::stop_token& stop) {
    while (!stop.stop_requested() && out.send({1.5, 2})) std::this_thread::yield();
  }};
  const Exit exit = tap.wait();
  EXPECT_TRUE(exit.out.ends_with("Z t {\"lat\":1.5,\"lon\":2.0}\n")) << exit.out;
}

TEST_F(Structs, AMemberThatLacksAnEnumeratorLeavesAllToOneThatHasIt) {
  enum class OldColour : std::uint8_t { red, green };
  const auto old = bus.subscribe<OldColour>("t", {.group = "g"});
  const auto out = bus.publisher<plain::Colour>("t");
  for (int count = 0; count < 30; ++count) {
    ASSERT_TRUE(out.send(static_cast<plain::Colour>(count % 3)));
  }
  const auto current = bus.subscribe<plain::Colour>("t", {.group = "g"});
  for (int count = 0; count < 30; ++count) {
    EXPECT_EQ(*current.receive().value(), static_cast<plain::Colour>(count % 3));
  }
  EXPECT_TRUE(out.flush());
  EXPECT_EQ(old.stats().received, 0U);
}

TEST_F(Structs, CallTakesAndPrintsThem) {
  const Server server = bus.serve<plain::Stop, plain::Trip>(
      "plan", pool, [&](plain::Stop stop) { return plain::Trip{"ada", 1250, {stop}, "rain"}; });
  EXPECT_EQ(run_program(linked({"call", "plan", R"({"lon":-0.25,"lat":51.5})"})).out, line);
  EXPECT_TRUE(ended(run_program(linked({"call", "plan"})), 1, "plan takes Stop: in lat: "));
}

TEST_F(Structs, CallsAndRoundsCheckNames) {
  const auto is_swap = [](const Status& status) {
    return status.code() == Errc::type_mismatch &&
           status.error().message().find("lon in the writer but lat") != std::string::npos;
  };
  const Server server =
      bus.serve<plain::Stop, double>("lat", pool, [](plain::Stop stop) { return stop.lat; });
  EXPECT_TRUE(is_swap(bus.client<TurnedStop, double>("lat").wait_for_server().status()));

  const Rounds<double, plain::Stop> rounds{bus, "fit", {}};
  const auto map = [](double /*input*/) { return TurnedStop{}; };
  EXPECT_TRUE(is_swap(join_rounds<double, TurnedStop>(bus, "fit", 0, pool, map).result()));
}

struct Airport {
  Airport() = default;
  explicit Airport(std::string letters) : code{std::move(letters)} {}
  std::string code;
};

TEST_F(Structs, AClassHoldsHandlesThatHaveTheirOwnCodecs) {
  struct Desk {
    Publisher<Airport> out;
    Subscription<Airport> in;
    Publisher<plain::Trip> trips;
    Publisher<std::string, AnyCodec<std::string>> lines;
  };
  const auto codec = codecs::fields(&Airport::code);
  const Desk desk{bus.publisher<Airport>("x", codec), bus.subscribe<Airport>("x", codec),
                  bus.publisher<plain::Trip>("t", codecs::zstd(codec_for<plain::Trip>())),
                  bus.publisher<std::string>("l", codecs::lz4(codecs::string))};
  ASSERT_TRUE(desk.out.send(Airport{"LHR"}));
  EXPECT_EQ(desk.in.receive().value()->code, "LHR");
  Program sub{linked({"sub", "t"})};
  ASSERT_TRUE(desk.trips.send(trip) && desk.trips.finish());
  EXPECT_EQ(sub.wait().out, line);
}

TEST_F(Structs, InfoShowsTheLayout) {
  const auto stops = bus.publisher<plain::Stop>("t");
  const std::string layout = "Stop{lat: double, lon: double}";
  EXPECT_NE(run_program(linked({"info", "--interval", "0.01"})).out.find("Stop  " + layout),
            std::string::npos);
  EXPECT_NE(run_program(linked({"info", "--json", "--interval", "0.01"})).out.find(layout),
            std::string::npos);
}

}  // namespace
}  // namespace towpath::testing
