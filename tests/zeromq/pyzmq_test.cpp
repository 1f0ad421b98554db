#include <gtest/gtest.h>

#include <towpath/interop/zeromq.hpp>

#include "cli/process.hpp"
#include "reading_towpath.hpp"

namespace towpath::testing {
namespace {

using weather::Reading;

class Pyzmq : public ::testing::Test {
 protected:
  static constexpr int count = 2000;

  void SetUp() override {
    const Exit flatc =
        run_program({FLATC, "--python", "-o", scratch.path(""), example + "/reading.fbs"});
    ASSERT_EQ(flatc.code, 0) << flatc.err;
  }

  [[nodiscard]] std::vector<std::string> peer(const std::string& role,
                                              const std::string& address) const {
    return {"/usr/bin/env",
            "PYTHONPATH=" + scratch.path(""),
            PYTHON,
            example + "/peer.py",
            role,
            address,
            std::to_string(count)};
  }

  void expect_readings_from(const std::string& role, const zeromq::Receiver<Reading>& readings,
                            std::string_view topic) {
    Program python{peer(role, readings.addresses().at(0))};
    for (int index = 0; index < count; ++index) {
      const auto reading = readings.receive(std::chrono::seconds{60});
      ASSERT_TRUE(reading) << python.wait().err;
      ASSERT_EQ((*reading)->station()->str(), "lock " + std::to_string(index % 3));
      ASSERT_EQ((*reading)->celsius(), index / 4.0);
      ASSERT_EQ(reading->topic(), topic);
    }
    EXPECT_EQ(python.wait().code, 0);
  }

  static auto reading(int index) {
    return [index](flatbuffers::FlatBufferBuilder& builder) {
      return weather::CreateReadingDirect(builder, "Écluse", index + 0.25);
    };
  }
  static void expect_printed(Program& python) {
    std::string expected;
    for (int index = 0; index < count; ++index) {
      expected += "Écluse: " + std::to_string(index) + ".25\n";
    }
    const Exit exit = python.wait();
    EXPECT_EQ(exit.code, 0) << exit.err;
    EXPECT_TRUE(exit.out == expected) << exit.out.substr(0, 200);
  }

  const std::string example = PYZMQ_EXAMPLE;
  const zeromq::Endpoints any_port{.listen = {"tcp://127.0.0.1:0"}};
  Scratch scratch;
};

TEST_F(Pyzmq, PushesToUs) { expect_readings_from("push", zeromq::pull<Reading>(any_port), ""); }

TEST_F(Pyzmq, PublishesToUs) {
  expect_readings_from("pub", zeromq::sub<Reading>(any_port, {.prefixes = {"wea"}}), "weather");
}

TEST_F(Pyzmq, PullsFromUs) {
  const auto readings = zeromq::push<Reading>(any_port);
  Program python{peer("pull", readings.addresses().at(0))};
  for (int index = 0; index < count; ++index) {
    ASSERT_TRUE(readings.send(reading(index), std::chrono::seconds{60})) << python.wait().err;
  }
  EXPECT_TRUE(readings.close());
  expect_printed(python);
}

TEST_F(Pyzmq, SubscribesToUs) {
  const auto readings = zeromq::pub<Reading>(any_port);
  Program python{peer("sub", readings.addresses().at(0))};
  ASSERT_TRUE(readings.wait_for_subscribers(1, std::chrono::seconds{60})) << python.wait().err;
  for (int index = 0; index < count; ++index) {
    ASSERT_TRUE(readings.send_on("weather", reading(index)));
    ASSERT_TRUE(readings.send_on("traffic", reading(-1)));
  }
  EXPECT_TRUE(readings.close());
  expect_printed(python);
}

#ifdef PYZMQ_MEAN
TEST_F(Pyzmq, FeedsTheExamplesPool) {
  Program mean{{PYZMQ_MEAN, "tcp://127.0.0.1:0", std::to_string(count)}};
  const Exit python = run_program(peer("push", mean.await_err("listening on ")));
  ASSERT_EQ(python.code, 0) << python.err;
  EXPECT_EQ(mean.wait().out, "mean: 249.875\n");
}
#endif

TEST_F(Pyzmq, ReadsOurCertificatesAndWeItsOwn) {
  const KeyPair ours = KeyPair::generate();
  ours.save(scratch.path("ours.key"));
  const std::string script = R"(
import sys, zmq.auth
theirs = zmq.auth.create_certificates(sys.argv[1], "theirs", metadata={"name": "x"})[1]
for file in sys.argv[2], theirs:
    print(b" ".join(zmq.auth.load_certificate(file)).decode())
)";
  const Exit python =
      run_program({PYTHON, "-c", script, scratch.path(""), scratch.path("ours.key_secret")});
  ASSERT_EQ(python.code, 0) << python.err;
  const KeyPair theirs = KeyPair::load(scratch.path("theirs.key"));
  EXPECT_EQ(python.out, ours.public_key().text() + " " + ours.secret_text() + "\n" +
                            theirs.public_key().text() + " " + theirs.secret_text() + "\n");
}

}  // namespace
}  // namespace towpath::testing
