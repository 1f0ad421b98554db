#include <sys/socket.h>

#include <array>
#include <zmq_addon.hpp>

#include "support.hpp"

namespace towpath::transport::testing {
namespace {

class Strangers : public ::testing::Test {
 protected:
  void SetUp() override {
    friendly.dial(address);
    ends = greet(friendly, server);
  }
  /// The next event being this packet shows both that the peer is unaffected and that the stranger
  /// caused no more events.
  void TearDown() override {
    friendly.say(ends.dialled, "unaffected");
    EXPECT_EQ(server.hear(), "unaffected");
  }

  zmq::socket_t plain_socket(zmq::socket_type type) {
    zmq::socket_t socket{context, type};
    socket.set(zmq::sockopt::linger, 0);
    socket.set(zmq::sockopt::reconnect_ivl, 1'000'000);
    socket.connect(address);
    return socket;
  }
  /// Writes `bytes`, and waits for the listener to hang up.
  void be_hung_up_on(const std::string& bytes) {
    const Descriptor socket = raw_connection(address);
    ASSERT_EQ(::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    std::array<char, 256> reply{};
    while (::recv(socket.get(), reply.data(), reply.size(), 0) > 0) {
    }
  }
  void expect_one_trouble() {
    EXPECT_TRUE(says(server.expect(Kind::trouble).error, Errc::protocol_error, address));
  }

  zmq::context_t context;
  Peer server;
  Peer friendly;
  const std::string address = server.listen("tcp://127.0.0.1:0");
  Ends ends;
};

TEST_F(Strangers, SpeakingHttpOrNoiseGiveOneTroubleEach) {
  be_hung_up_on("GET / HTTP/1.1\r\nHost: localhost\r\n" + std::string(200, 'x') + "\r\n\r\n");
  expect_one_trouble();
  be_hung_up_on(std::string(500, '\x93'));
  expect_one_trouble();
  raw_connection(address);
  expect_one_trouble();
}

TEST_F(Strangers, OfAnotherSocketTypeGiveOneTroubleEach) {
  for (const auto type : {zmq::socket_type::push, zmq::socket_type::sub}) {
    const zmq::socket_t socket = plain_socket(type);
    expect_one_trouble();
  }
}

TEST_F(Strangers, ClaimingFourGigabytesAreHungUpOn) {
  using namespace std::string_literals;
  std::string greeting = "\xFF\0\0\0\0\0\0\0\0\x7F\3\0NULL"s;
  greeting.resize(64);
  be_hung_up_on(greeting + "\x06\0\0\0\x01\0\0\0\0"s);
  expect_one_trouble();
}

TEST_F(Strangers, SendingAPartOverTheLimitLoseTheirLink) {
  zmq::socket_t socket = plain_socket(zmq::socket_type::dealer);
  socket.send(zmq::buffer(std::string(protocol::max_part_bytes, 'x')));
  const LinkId link = server.expect(Kind::accepted).link;
  EXPECT_EQ(server.hear().size(), protocol::max_part_bytes);
  socket.send(zmq::buffer(std::string(protocol::max_part_bytes + 1, 'x')));
  EXPECT_EQ(server.expect(Kind::down).link, link);
}

TEST_F(Strangers, SendingTooManyPartsLoseTheirLink) {
  const std::vector too_many(33, zmq::str_buffer("a"));
  zmq::socket_t at_first = plain_socket(zmq::socket_type::dealer);
  zmq::send_multipart(at_first, too_many);
  zmq::send_multipart(at_first, too_many);
  at_first.send(zmq::str_buffer("unheard"));
  EXPECT_TRUE(says(server.expect(Kind::trouble).error, Errc::protocol_error, "32 parts"));

  zmq::socket_t later = plain_socket(zmq::socket_type::dealer);
  later.send(zmq::str_buffer("one"));
  zmq::send_multipart(later, too_many);
  server.expect(Kind::accepted);
  EXPECT_EQ(server.hear(), "one");
  EXPECT_TRUE(says(server.expect(Kind::down).error, Errc::protocol_error, "32 parts"));
}

TEST_F(Strangers, ThatShakeHandsAndSayNothingAreHungUpOn) {
  const zmq::socket_t socket = plain_socket(zmq::socket_type::dealer);
  expect_one_trouble();  // which is reported when the connection ends
}

TEST_F(Strangers, ThatListenAreRefusedByTheDialler) {
  zmq::socket_t pull{context, zmq::socket_type::pull};
  pull.bind("tcp://127.0.0.1:*");
  Peer client;
  client.dial(pull.get(zmq::sockopt::last_endpoint));
  EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::refused, "another kind of service"));
}

TEST_F(Strangers, AtAnUnpolledListenerStallNoOtherBus) {
  const Folder folder;
  Transport unpolled{{}};
  const std::string path = unpolled.listen("ipc://" + folder / "bus");
  // Two events each: more than a monitor's queue holds by default.
  for (int count = 0; count < 1500; ++count) {
    const Descriptor socket = raw_connection(path);
    char first = 0;
    ASSERT_EQ(::recv(socket.get(), &first, 1, 0), 1);
  }
}

}  // namespace
}  // namespace towpath::transport::testing
