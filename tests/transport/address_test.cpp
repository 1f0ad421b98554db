#include "transport/address/address.hpp"

#include <fstream>

#include "support.hpp"

namespace towpath::transport::testing {
namespace {

void expect_serves_both_ends(const std::string& given) {
  Peer server;
  Peer client;
  const std::string actual = server.listen(given + ":0");
  EXPECT_TRUE(actual.starts_with(given + ":")) << actual;
  EXPECT_NE(port_of(actual), "0");
  client.dial(actual);
  greet(client, server);
}

TEST(Addresses, ServeBothEndsWithThePortTheyGot) {
  expect_serves_both_ends("tcp://localhost");
  expect_serves_both_ends("tcp://127.0.0.1");
}

TEST(Addresses, MayBeIpv6) {
  SocketAddress where = SocketAddress::of(Address::parse("tcp://[::1]:0")).value();
  if (::bind(Descriptor{::socket(AF_INET6, SOCK_STREAM, 0)}.get(), where.get(), where.size) != 0) {
    GTEST_SKIP() << "this host has no IPv6 loopback";
  }
  expect_serves_both_ends("tcp://[::1]");
}

TEST(Addresses, ThatAreBadSayWhy) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"tcp://127.0.0.1:70000", "0 to 65535"},
      {"tcp://127.0.0.1:-1", "0 to 65535"},
      {"tcp://127.0.0.1:80x", "0 to 65535"},
      {"tcp://127.0.0.1:", "0 to 65535"},
      {"tcp://localhost", "no port"},
      {"tcp://[::1]", "no port"},
      {"tcp://::1:5555", "brackets"},
      {"tcp://[localhost]:5555", "no IPv6"},
      {"tcp://:5555", "the host must"},
      {"tcp://lo;127.0.0.1:5555", "the host must"},
      {"tcp://127.0.0.256:5555", "four numbers"},
      {"tcp://127.0.0.1:5555\n", "line end"},
      {"localhost:5555", "tcp://HOST:PORT"},
      {"udp://127.0.0.1:5555", "tcp://HOST:PORT"},
      {"inproc://", "inproc://NAME"},
      {"ipc://", "socket file"},
      {"ipc://" + std::string(108, 'x'), "limit of 107"},
      {"", "tcp://HOST:PORT"}};
  Transport transport{{}};
  for (const auto& entry : cases) {
    const std::string& address = entry.first;
    EXPECT_TRUE(
        says(thrown_by([&] { transport.listen(address); }), Errc::invalid_argument, entry.second));
    EXPECT_TRUE(says(thrown_by([&] { transport.connect(address, {}, false); }),
                     Errc::invalid_argument, entry.second));
  }
  EXPECT_TRUE(says(thrown_by([&] { transport.connect("tcp://127.0.0.1:0", {}, false); }),
                   Errc::invalid_argument, "only a listener"));
}

TEST(Addresses, AreLocalOnlyOnLoopback) {
  for (const char* host : {"127.0.0.1", "127.9.8.7", "[::1]", "[::ffff:127.0.0.1]"}) {
    EXPECT_TRUE(Address::parse(std::string{"tcp://"} + host + ":1").is_local()) << host;
  }
  for (const char* host : {"*", "[::]", "192.0.2.1", "[::ffff:192.0.2.1]", "127.0.0.1.example"}) {
    EXPECT_FALSE(Address::parse(std::string{"tcp://"} + host + ":1").is_local()) << host;
  }
  EXPECT_EQ(Address::parse_target("tcp://*:1").text(), "tcp://127.0.0.1:1");
}

TEST(IpcPaths, WorkAtTheLongestAndAreRemovedAfterwards) {
  const Folder folder;
  std::string path = folder / "x";
  path.resize(107, 'x');
  {
    Peer server;
    Peer client;
    client.dial(server.listen("ipc://" + path));
    greet(client, server);
    EXPECT_TRUE(std::filesystem::is_socket(path));
  }
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(IpcPaths, MayBeAbstract) {
  const Folder folder;
  Peer server;
  Peer client;
  client.dial(server.listen("ipc://@" + folder / "bus"));
  greet(client, server);
}

TEST(IpcPaths, ThatAreStaleAreReclaimed) {
  const Folder folder;
  const std::string address = "ipc://" + folder / "bus";
  SocketAddress where = SocketAddress::of(Address::parse(address)).value();
  ASSERT_EQ(::bind(Descriptor{::socket(AF_UNIX, SOCK_STREAM, 0)}.get(), where.get(), where.size),
            0);
  Peer server;
  Peer client;
  client.dial(server.listen(address));
  greet(client, server);
}

TEST(IpcPaths, NeverCostAFileItsLife) {
  const Folder folder;
  const std::string path = folder / "notes";
  {
    Transport transport{{}};
    transport.listen("ipc://" + path);
    std::filesystem::remove(path);
    std::ofstream{path} << "precious";
    EXPECT_TRUE(says(thrown_by([&] { transport.listen("ipc://" + path); }), Errc::already_exists,
                     "not a socket"));
    EXPECT_TRUE(says(thrown_by([&] { transport.listen("ipc://" + folder / "absent/bus"); }),
                     Errc::invalid_argument, "folder does not exist"));
  }
  EXPECT_EQ(std::filesystem::file_size(path), 8U);
}

}  // namespace
}  // namespace towpath::transport::testing
