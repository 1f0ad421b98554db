#include <pthread.h>

#include "calls/support.hpp"
#include "lock_towpath.hpp"

namespace towpath::test {
namespace {

using canal::Lock;

/// Decodes to the name of the thread that it runs on.
struct ThreadNameCodec {
  using value_type = std::string;
  Status encode(const std::string& /*value*/, Writer& /*out*/) const { return {}; }
  Result<std::string> decode(Reader& /*in*/) const {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return std::string{name.data()};
  }
};

TEST(CallCodecs, CarryFlatBuffersBothWays) {
  Ends ends;
  const Server server = ends.server.serve<Lock, Lock>("raise", ends.pool, [](const Lock& lock) {
    return [&lock](flatbuffers::FlatBufferBuilder& builder) {
      return canal::CreateLockDirect(builder, lock.name()->c_str(), lock.rise() + 1);
    };
  });
  canal::LockT request;
  request.name = "Caen Hill";
  request.rise = 2.5;
  const Flat<Lock> reply = ends.caller.client<Lock, Lock>("raise").call(request, patience).get();
  EXPECT_EQ(reply->name()->str(), "Caen Hill");
  EXPECT_EQ(reply->rise(), 3.5);
}

TEST(CallCodecs, CarryATypeThatHasNoDefault) {
  struct Berth {
    int number = 0;
  };
  const auto codec = codecs::fields(&Berth::number);
  Ends ends;
  const Server server = ends.server.serve<Berth, Berth>(
      "next", codec, codec, ends.pool, [](Berth berth) { return Berth{berth.number + 1}; });
  const auto next = ends.caller.client<Berth, Berth>("next", codec, codec);
  EXPECT_EQ(next.call(Berth{1}, patience).get().number, 2);

  const auto calls = ends.server.accept<Berth, Berth>("later", codec, codec);
  const auto reply = ends.caller.client<Berth, Berth>("later", codec, codec).call({}, patience);
  ASSERT_TRUE(succeeded(calls.receive(patience).value().respond(Berth{3})));
  EXPECT_EQ(reply.get().number, 3);
}

TEST(CallCodecs, OfTheUserNeverRunOnTheIoThread) {
  Ends ends;
  const ThreadNameCodec codec;
  std::string at_server;
  const Server server = ends.server.serve<std::string, std::string>(
      "where", codec, codec, ends.pool, [&](const std::string& name) { return at_server = name; });
  const auto client = ends.caller.client<std::string, std::string>("where", codec, codec);
  EXPECT_NE(client.call("", patience).get(), "towpath-io");
  ASSERT_TRUE(succeeded(server.close(patience)));
  EXPECT_NE(at_server, "towpath-io");
}

}  // namespace
}  // namespace towpath::test
