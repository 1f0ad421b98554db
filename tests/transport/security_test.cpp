#include "support.hpp"
#include "transport/security/policy.hpp"

namespace towpath::transport::testing {
namespace {

class Curve : public EachScheme {
 protected:
  const KeyPair server_keys = KeyPair::generate();
  const KeyPair client_keys = KeyPair::generate();
  const KeyPair other_keys = KeyPair::generate();
  Peer server{{.keys = server_keys, .allowed = {client_keys.public_key()}}};
};

/// Whichever end notices first hangs up, and the other may then learn no reason.
void expect_keys_blamed(Peer& client, Peer& server) {
  EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::refused, "keys"));
  const Error heard = server.expect(Kind::trouble).error.value();
  EXPECT_TRUE(says(heard, Errc::refused, "keys") || says(heard, Errc::protocol_error, "keys"));
}

TEST_P(Curve, ProvesBothKeysAndCarriesTheLargestPart) {
  Peer client{{.keys = client_keys}};
  client.dial(server.listen(fresh_address()), server_keys.public_key());
  const LinkEvent dialled = client.await(Kind::dialled);
  EXPECT_EQ(dialled.key, server_keys.public_key().text());
  const SharedBytes largest{std::string(protocol::max_part_bytes, 'x')};
  client.send(dialled.link, {largest});
  const LinkEvent accepted = server.await(Kind::accepted);
  EXPECT_EQ(accepted.key, client_keys.public_key().text());
  server.send(accepted.link, server.expect(Kind::packet).packet);
  const SharedBytes echo = client.expect(Kind::packet).packet.head;
  EXPECT_TRUE(echo == largest);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(echo.data()) % 8, 0U);
}

TEST_P(Curve, RefusesAnUnlistedClientThatAnotherListenerAllows) {
  Peer neighbour{{.keys = server_keys, .allowed = {other_keys.public_key()}}};
  neighbour.listen("tcp://127.0.0.1:0");
  Peer client{{.keys = other_keys}};
  client.dial(server.listen(fresh_address()), server_keys.public_key());
  for (int attempt = 0; attempt < 3; ++attempt) {
    const std::string& key = other_keys.public_key().text();
    EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::refused, key));
    EXPECT_TRUE(says(server.expect(Kind::trouble).error, Errc::refused, key));
  }
}

TEST_P(Curve, RefusesTheWrongServerKey) {
  Peer client{{.keys = client_keys}};
  client.dial(server.listen(fresh_address()), other_keys.public_key());
  for (int attempt = 0; attempt < 3; ++attempt) {
    EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::refused, "server key"));
    EXPECT_TRUE(says(server.expect(Kind::trouble).error, Errc::refused, "server key"));
  }
}

TEST_P(Curve, NeverFallsBackToPlaintextAtTheListener) {
  Peer lenient{{server_keys, {client_keys.public_key()}, true}};
  Peer client;
  client.dial(lenient.listen(fresh_address()));
  expect_keys_blamed(client, lenient);
}

TEST_P(Curve, NeverFallsBackToPlaintextAtTheDialler) {
  Peer plain;
  Peer client{{.keys = client_keys, .allow_plaintext = true}};
  client.dial(plain.listen(fresh_address()), server_keys.public_key());
  expect_keys_blamed(client, plain);
}

TEST_P(Curve, NeedsBothHalvesOfItsSetUp) {
  const auto listening = [&](Security security) {
    return thrown_by([&] { Transport{std::move(security)}.listen(fresh_address()); });
  };
  EXPECT_TRUE(says(listening({.keys = server_keys}), Errc::invalid_argument, "allowed is empty"));
  EXPECT_TRUE(says(listening({.allowed = {client_keys.public_key()}}), Errc::invalid_argument,
                   "give it keys"));
  const std::string address = server.listen(fresh_address());
  EXPECT_TRUE(says(thrown_by([&] { Peer{}.dial(address, server_keys.public_key()); }),
                   Errc::invalid_argument, "Security::keys"));
}

INSTANTIATE_TEST_SUITE_P(On, Curve, all_schemes(), scheme_name);

// 0.0.0.0 is not loopback to the rule, yet a packet sent to it could not leave this host.
Result<std::vector<std::string>> resolve_beyond(const std::string& /*host*/) {
  return std::vector<std::string>{"0.0.0.0"};
}

TEST(Plaintext, BeyondThisHostIsASetUpError) {
  Transport idle{{}, resolve_beyond};  // never polled, so it dials nothing
  for (const char* address : {"tcp://*:0", "tcp://[::]:0", "tcp://service.test:0"}) {
    EXPECT_TRUE(
        says(thrown_by([&] { idle.listen(address); }), Errc::invalid_argument, "allow_plaintext"));
  }
  EXPECT_TRUE(says(thrown_by([&] { idle.connect("tcp://192.0.2.1:1", {}, false); }),
                   Errc::invalid_argument, "allow_plaintext"));
}

TEST(Plaintext, ToANameThatLeadsBeyondThisHostIsRefused) {
  Peer server;
  const std::string address = "tcp://service.test:" + port_of(server.listen("tcp://127.0.0.1:0"));
  for (const bool all : {false, true}) {
    Peer client{{}, resolve_beyond};
    client.connect(address, {}, all);
    if (all) client.expect(Kind::resolved);
    EXPECT_TRUE(says(client.expect(Kind::trouble).error, Errc::refused, "allow_plaintext"));
  }
}

TEST(Plaintext, RuleGivesWayToKeysOrConsent) {
  const Address name = Address::parse("tcp://service.test:1");
  const std::vector both{name.at("192.0.2.1"), name.at("127.0.0.1")};
  EXPECT_EQ(permitted({}, false, name, both).value(), std::vector{both[1]});
  EXPECT_EQ(permitted({}, true, name, both).value(), both);
  EXPECT_EQ(permitted({.allow_plaintext = true}, false, name, both).value(), both);
  EXPECT_TRUE(says(thrown_by([&] { check_target({.keys = KeyPair::generate()}, {both[0]}); }),
                   Errc::invalid_argument, "listener's public key"));
}

}  // namespace
}  // namespace towpath::transport::testing
