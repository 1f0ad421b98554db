#include <csignal>
#include <set>
#include <towpath/codecs/detail/checksum.hpp>

#include "damaged.hpp"
#include "support.hpp"

namespace towpath::testing {
namespace {

class StoreCommand : public Command {
 protected:
  static Exit store(Words words) {
    words.insert(words.begin(), "store");
    return run_program(alone(std::move(words)));
  }
  /// The sequence numbers that `store dump` prints.
  static Sequences dumped(Words options) {
    options.insert(options.begin(), {"dump", KEPT_STORE});
    const Exit exit = store(std::move(options));
    EXPECT_TRUE(ended(exit, 0));
    Sequences found;
    std::istringstream lines{exit.out};
    for (std::string line; std::getline(lines, line);) {
      found.push_back(std::stoull(line.substr(line.find(':') + 1)));
    }
    return found;
  }
  static std::string member(const std::string& line, const std::string& name) {
    const std::size_t start = line.find('"' + name + "\":\"") + name.size() + 4;
    return line.substr(start, line.find('"', start) - start);
  }
  /// Stores a file with no subscriber there.
  Exit keep(const std::string& file, std::string_view input = {}) const {
    return run_program(linked({"pub", "t", file, "--store", folder, "--wait-for", "0"}), input);
  }
  [[nodiscard]] std::string kept() const {
    std::string text;
    const auto add = [&](const StoredMessage& message) {
      (text += as_text(message.payload)) += ' ';
      return true;
    };
    StoreFolder{folder}.read({}, add).status().or_throw();
    return text;
  }

  std::string folder = scratch.path("store");
};

TEST_F(StoreCommand, InfoShowsWhatIsKeptAndWhoIsBehind) {
  const Exit text = store({"info", KEPT_STORE});
  EXPECT_TRUE(has(text.out, "messages  4 to 11\n")) << text.out;
  EXPECT_TRUE(has(text.out, "group billing  7        1\n")) << text.out;
  const Exit json = store({"info", KEPT_STORE, "--json"});
  EXPECT_TRUE(has(json.out, R"({"name":"billing","is_group":true,"backlog":7,"dead_letters":1})"));
  EXPECT_TRUE(ended(store({"info", scratch.path("")}), 1, "is not a store"));
}

TEST_F(StoreCommand, DumpPrintsEachMessageInItsOwnType) {
  const std::string out = store({"dump", KEPT_STORE}).out;
  EXPECT_TRUE(has(out, R"("value":{"customer":"Dee","cents":5}})")) << out;
  EXPECT_TRUE(has(out, R"("value":{"customer":"Eve","cents":11,"note":"new"}})")) << out;
  EXPECT_TRUE(has(out, R"("headers":[["region","eu"]])")) << out;
}

TEST_F(StoreCommand, DumpChoosesByNumberIdOrTime) {
  const std::string seventh = store({"dump", KEPT_STORE, "--from", "7", "--count", "1"}).out;
  EXPECT_EQ(dumped({"--from", "5", "--to", member(seventh, "id")}), (Sequences{5, 6, 7}));
  EXPECT_EQ(dumped({"--from", member(seventh, "sent"), "--count", "2"}), (Sequences{7, 8}));
  EXPECT_EQ(dumped({"--id", member(seventh, "id")}), Sequences{7});
  EXPECT_EQ(dumped({"--id", "0000000000000abc:80"}), Sequences{8});
  EXPECT_EQ(dumped({"--to", "2001-02-03 04:05:06+01:00"}), Sequences{});
  std::string same_in_utc = member(seventh, "sent");
  same_in_utc.pop_back();
  EXPECT_EQ(dumped({"--from", same_in_utc + "+00:30"}).size(), 8U);
  EXPECT_EQ(dumped({"--from", same_in_utc + "-00:30"}).size(), 0U);
  for (const char* bad : {"", "yesterday", "2026-03-01T09:30:00", "2026-02-30T00:00:00Z", "5x"}) {
    EXPECT_TRUE(ended(store({"dump", KEPT_STORE, "--from", bad}), 2, "a time with its zone"))
        << bad;
  }
  EXPECT_TRUE(ended(store({"dump", KEPT_STORE, "--id", "0000000000000abc:81"}), 1, "no message"));
}

TEST_F(StoreCommand, DeadLettersAreListedRedrivenAndSent) {
  folder = copy_of_kept_store(scratch);
  EXPECT_TRUE(has(store({"dead", folder}).out,
                  R"("group":"billing","code":"rejected","reason":"no such customer")"));
  EXPECT_EQ(store({"dead", folder, "--group", "other"}).out, "");
  EXPECT_TRUE(ended(store({"purge", folder, "--group", ""}), 2, "may not be empty"));
  EXPECT_TRUE(ended(store({"redrive", folder}), 0, "redrove 1 dead letter"));
  EXPECT_TRUE(ended(store({"purge", folder}), 0, "purged 0 dead letters"));

  Program sender{linked({"store", "send", folder, "--finish"})};
  Sequences cents;
  for (const auto& order : bus.subscribe<second_life::Order>("orders", {.group = "billing"})) {
    cents.push_back(static_cast<std::uint64_t>(order->cents));
  }
  EXPECT_EQ(cents, (Sequences{2, 5, 6, 7, 8, 9, 10, 11}));
  EXPECT_TRUE(ended(sender.wait(), 0));
  const StoreInfo info = StoreFolder{folder}.info().value();
  EXPECT_EQ(info.destinations.at(0).backlog, 0U);
  EXPECT_TRUE(info.options.keep_last);
  EXPECT_EQ(info.options.store_bytes, 1U << 20);
  EXPECT_EQ(info.types.size(), 2U);
}

TEST_F(StoreCommand, VerifyNamesWhatRepairThenLoses) {
  folder = copy_of_kept_store(scratch);
  EXPECT_TRUE(ended(store({"verify", folder}), 0, "is whole"));
  const std::string segment = "kept/00000000000000000004.log";
  flip_byte(scratch.path(segment), scratch.read(segment).find("Dee"));
  const std::string report = "00000000000000000004.log: message 5 cannot be read\n  lost: 5\n";
  const Exit verified = store({"verify", folder});
  EXPECT_TRUE(ended(verified, 1, "towpath store repair"));
  EXPECT_EQ(verified.out, report);
  EXPECT_TRUE(ended(store({"dump", folder}), 1, "messages 5 to 5 cannot be read"));
  EXPECT_TRUE(ended(store({"dump", folder, "--from", "6"}), 0));
  EXPECT_EQ(store({"repair", folder}).out,
            report + "  the original is 00000000000000000004.log.damaged\n");
  EXPECT_TRUE(ended(store({"dump", folder}), 0, "found 1 message of these lost"));

  const auto billing = bus.subscribe<second_life::Order>("orders", {.group = "billing"});
  Program sender{linked({"store", "send", folder})};
  for (int cents = 6; cents <= 11; ++cents) {
    EXPECT_EQ(billing.receive(test::patience).value()->cents, cents);
  }
  EXPECT_TRUE(ended(sender.wait(), 1, "but 1 message that the store has lost"));
}

TEST_F(StoreCommand, PubResumesAFileAfterEachKill) {
  constexpr std::uint64_t count = 3000;
  std::string lines;
  for (std::uint64_t i = 1; i <= count; ++i)
    lines += std::to_string(i) + std::string(2000, '.') + '\n';
  const Words pub = linked({"pub", "t", scratch.write("in", lines), "--store", folder,
                            "--store-bytes", "1048576", "--finish"});
  const auto in = bus.subscribe<std::string>("t", {.group = "g"});
  std::optional<Program> producer{std::in_place, pub};
  std::set<std::uint64_t> seen;
  for (const auto& line : in) {
    ASSERT_EQ(std::stoull(*line), line.info().id().sequence);
    if (seen.insert(std::stoull(*line)).second && seen.size() % 1100 == 0) producer.emplace(pub);
  }
  EXPECT_EQ(seen.size(), count);
  EXPECT_TRUE(ended(producer->wait(), 0, "resuming"));
  static_cast<void>(bus.close(std::chrono::milliseconds{0}));  // the killed say no goodbye
}

TEST_F(StoreCommand, PubTakesAFileThatHasGrownAndRefusesAnother) {
  EXPECT_TRUE(ended(keep(scratch.write("in", "a\nb")), 0));
  EXPECT_TRUE(ended(keep(scratch.write("moved", "a\r\nb\r\nc\r\n")), 0, "after 2 messages"));
  for (const char* other : {"a\nB\nc\nd\n", "a\nb\n", "a\nb\ncd\n", ""}) {
    EXPECT_TRUE(ended(keep(scratch.write("in", other)), 1, "is not the same file")) << other;
  }
  EXPECT_TRUE(ended(keep("-", "d\n"), 1, "is of the file"));
  EXPECT_EQ(kept(), "a b c ");
}

TEST_F(StoreCommand, PubNamesWhatIsWrongWithAFolderAndChangesNothing) {
  const std::string input = scratch.write("in", "a\n");
  const auto expect_refusal = [&](std::string_view cause) {
    const Files before = files_in(folder);
    EXPECT_TRUE(ended(keep(input), 1, cause));
    EXPECT_TRUE(files_in(folder) == before) << cause;
  };
  {
    const auto running = bus.publisher<std::string>("t", {.store = folder});
    EXPECT_TRUE(ended(keep(input), 1, "is in use"));
    EXPECT_EQ(running.stored(), 0U);
  }
  folder = copy_of_kept_store(scratch);
  expect_refusal("of the topic orders, not t");

  Bytes state = files_in(folder).at("state-a");
  state[16] = std::byte{2};
  const std::size_t end = 24 + protocol::padded(protocol::load<std::uint32_t>(&state[20]));
  protocol::store<std::uint64_t>(&state[8], detail::xxh3(ByteView{state}.subspan(16, end - 16)));
  scratch.write("kept/state-a", as_text(state));
  expect_refusal("newer format version 2");
  EXPECT_TRUE(ended(store({"repair", folder}), 1, "newer format version 2"));

  std::filesystem::create_directory(folder = scratch.path("mine"));
  scratch.write("mine/notes.txt", "mine");
  expect_refusal("holds other files, such as notes.txt");
}

TEST_F(StoreCommand, PubAddsWhatComesOnStdinAndThenTakesNoFile) {
  EXPECT_TRUE(ended(keep("-", "a\n"), 0));
  EXPECT_TRUE(ended(keep("-", "a\n"), 0));
  EXPECT_TRUE(ended(keep(scratch.write("in", "a\na\na\n")), 1, "did not take from a file"));
  EXPECT_EQ(kept(), "a a ");
}

TEST_F(StoreCommand, PubDoesNotGuessThatJsonIsStrings) {
  for (const char* json : {"{\"cents\":1}\n", "\xef\xbb\xbf\r\n {\r\n cents: 1\r\n}", "[\n{}]",
                           "[{\"cents\":1},\n{}]", "[1,\n2]", "[true]\n", "12\r\n"}) {
    EXPECT_TRUE(ended(keep("-", json), 2, "--schema")) << json;
    ASSERT_FALSE(std::filesystem::exists(folder)) << json;
  }
  EXPECT_TRUE(ended(keep("-", ""), 0));
  EXPECT_TRUE(ended(keep("-", "12\n"), 2, "--text"));
  const Words as_strings = linked({"pub", "t", "--store", folder, "--wait-for", "0", "--text"});
  EXPECT_TRUE(ended(run_program(as_strings, "12\n"), 0));
  EXPECT_TRUE(ended(keep("-", "13\n"), 0));
  EXPECT_EQ(kept(), "12 13 ");

  folder = scratch.path("log");
  EXPECT_TRUE(ended(keep("-", "\n[12:00] up\n{}\n"), 0));
  EXPECT_EQ(kept(), " [12:00] up {} ");
}

TEST_F(StoreCommand, PubStoresInTheTypeOfAStoreThatIsStillEmpty) {
  bus.publisher<first_life::Order>("t", {.store = folder}).close().or_throw();
  EXPECT_TRUE(ended(keep("-", R"({"customer":"Ada","cents":7})"), 0));
  const auto out = bus.publisher<first_life::Order>("t", {.store = folder});
  const auto in = bus.subscribe<first_life::Order>("t", {.group = "g"});
  EXPECT_EQ(in.receive(test::patience).value()->cents, 7);
}

TEST_F(StoreCommand, PubGoesOnOnceABadLineIsMended) {
  const Words pub = linked({"pub", "t", scratch.write("in", trips(2) + "{\"km\":1.5}\n"), "--store",
                            folder, "--schema", trip_schema(), "--wait-for", "0"});
  EXPECT_TRUE(ended(run_program(pub), 1, "stored 2 messages before it"));
  scratch.write("in", trips(4));
  EXPECT_TRUE(ended(run_program(pub), 0, "after 2 messages"));
  EXPECT_TRUE(has(store({"dump", folder, "--from", "4"}).out, R"("value":{"to":"Malmö","km":3}})"));
}

TEST_F(StoreCommand, SubStartsWhereItIsTold) {
  Bus own{quiet()};
  const std::string at = own.listen("tcp://127.0.0.1:0");
  const auto out = own.publisher<std::string>("t", {.min_destinations = 0, .store = folder});
  out.send_stored("old").get();
  for (const char* from : {"earliest", "1h", "2001-02-03T04:05:06Z"}) {
    EXPECT_EQ(run_program(connected({"sub", "t", "--from", from, "--count", "1"}, at)).out,
              "old\n");
  }
  Program now{connected({"sub", "t", "--group", "g", "--from", "now", "--count", "1"}, at)};
  ASSERT_TRUE(out.wait_for_subscribers(1, test::patience));
  out.send("new").or_throw();
  EXPECT_EQ(now.wait().out, "new\n");
}

TEST_F(StoreCommand, PubKeepsTheLastLineForALateSubscriber) {
  const auto early = bus.subscribe<std::string>("t");
  Program producer{listening({"pub", "t", "--keep-last", "--connect", address})};
  const std::string at = address_of(producer);
  producer.write("first\nlast\n");
  for (const char* line : {"first", "last"})
    EXPECT_EQ(*early.receive(test::patience).value(), line);
  // One that comes during the roll call is given the whole stream.
  const Words late = connected({"sub", "t", "--count", "1"}, at);
  std::string line;
  while ((line = run_program(late).out) == "first\n") continue;
  EXPECT_EQ(line, "last\n");
}

TEST_F(StoreCommand, InfoAndMetricsShowALiveStore) {
  const auto orders = bus.publisher<second_life::Order>(
      "orders", {.store = copy_of_kept_store(scratch), .keep_last = true});
  const auto info = [&](const char* form) {
    return run_program(linked({"info", "--interval", "0.01", form})).out;
  };
  EXPECT_TRUE(has(info("--json"), R"("first":4,"stored":11,"synced":11,"dead_letters":1)"));
  const std::string text = info("--timeout=60");
  EXPECT_TRUE(has(text, "4 to 11") && has(text, "billing has 1 dead letter;")) << text;
  const std::string page = info("--prometheus");
  for (const char* line : {R"(store_messages{bus="test",topic="orders"} 8)",
                           R"(store_limit_bytes{bus="test",topic="orders"} 1073741824)",
                           R"(dead_letters{bus="test",topic="orders",destination="billing"} 1)",
                           R"(pending_messages{bus="test",topic="orders",destination="billing"} 7)",
                           "# TYPE towpath_store_sync_seconds_total counter"}) {
    EXPECT_TRUE(has(page, line)) << line << " is not in\n" << page;
  }
}

#ifdef OUTBOX
TEST_F(StoreCommand, TheExampleKeepsAcceptedOrdersThroughAKill) {
  const std::string at = "ipc://" + scratch.path("socket");
  std::optional<Program> shop{std::in_place, Words{OUTBOX, "take", folder, at}};
  shop->write("ada 1250\nbob -3\n");
  shop->await_out("accepted order 2");
  shop.emplace(Words{OUTBOX, "take", folder, at});
  Program billing{{OUTBOX, "bill", at}};
  shop->write("cy 7\n");
  EXPECT_TRUE(billing.await_out("order 1: ").starts_with("ada pays 1250"));
  EXPECT_EQ(billing.await_out("order 3: "), "cy pays 7");
  EXPECT_TRUE(ended(shop->wait(), 0));
}
#endif

}  // namespace
}  // namespace towpath::testing
