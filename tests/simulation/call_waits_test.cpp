// Which server gets a call, and what a call that waits has to say.
#include <gtest/gtest.h>

#include "protocol/calls/callees.hpp"
#include "protocol/calls/callers.hpp"
#include "simulation/network.hpp"

namespace towpath::simulation {
namespace {

using namespace std::chrono_literals;

protocol::Signature plain_signature(protocol::Node& node) {
  const protocol::TypeRef type = node.types().intern({"bytes", "bytes"}).value();
  return {type, type};
}

/// Serves one call at a time.
class Clerk final : public Application, private protocol::Callee::Owner {
 public:
  Clerk(Process& process, const std::string& method)
      : process_{process},
        callees_{process.node()},
        callee_{callees_, *this, method, plain_signature(process.node()), {}, 1} {
    callee_.open();
  }

  Duration work_time = 20ms;
  /// Of the calls that it fails at once.
  double failing_share = 0;
  std::size_t calls = 0;

 private:
  std::shared_ptr<protocol::Incall> make_call() override {
    return std::make_shared<protocol::Incall>();
  }
  void on_call(std::shared_ptr<protocol::Incall> call) override {
    ++calls;
    const Time now = process_.node().now();
    if (process_.network().random().chance(failing_share)) {
      const SharedBytes body = protocol::error_body({Errc::failed, "the disk is gone"});
      call->ending = protocol::Ending::failed;
      call->reply.assign(body, &body);
      return process_.post({}, [this, call] { callee_.finish(call); });
    }
    call->queue_time = std::max(free_at_, now) - now;
    free_at_ = now + call->queue_time + work_time;
    process_.post(free_at_ - now, [this, call] { callee_.finish(call); });
  }
  void on_dropped(const std::shared_ptr<protocol::Incall>& /*call*/) override {}
  protocol::Callee::Calls take_back(const protocol::Peer& /*caller*/) override { return {}; }

  Process& process_;
  protocol::Callees callees_;
  protocol::Callee callee_;
  Time free_at_;
};

class Customer final : public Application, private protocol::Caller::Owner {
 public:
  explicit Customer(Process& process)
      : process_{process},
        callers_{process.node()},
        caller_{callers_, *this, "invoice.total", plain_signature(process.node()), {}} {
    caller_.open();
  }

  /// Makes `count` calls, `at_once` at a time, and returns their outcomes.
  std::vector<Status> call(std::size_t count, std::size_t at_once, Duration limit = 1h) {
    outcomes_.clear();
    limit_ = limit;
    left_ = count;
    for (std::size_t started = 0; started < at_once; ++started) call_next();
    EXPECT_TRUE(process_.network().run_until([&] { return outcomes_.size() == count; }, 24h));
    return outcomes_;
  }

  std::vector<std::pair<Time, Event>> stalls;

 private:
  void call_next() {
    if (left_ == 0) return;
    --left_;
    process_.post({}, [this] {
      auto call = std::make_shared<protocol::Outcall>();
      call->deadline = process_.node().now() + limit_;
      caller_.start(std::move(call));
    });
  }
  void on_finished(std::shared_ptr<protocol::Outcall> call) override {
    outcomes_.push_back(call->outcome);
    call_next();
  }
  void on_event(const Event& event) override {
    if (event.kind == Event::Kind::stalled) stalls.emplace_back(process_.node().now(), event);
  }

  Process& process_;
  protocol::Callers callers_;
  protocol::Caller caller_;
  std::vector<Status> outcomes_;
  std::size_t left_ = 0;
  Duration limit_ = {};
};

struct Office {
  explicit Office(const std::vector<std::string>& methods) {
    network.add_host({.name = "customer"},
                     [](Process& process) { return std::make_unique<Customer>(process); });
    for (const std::string& method : methods) {
      const HostId host = network.add_host(
          {.name = fmt::format("clerk{}", network.host_count())},
          [method](Process& process) { return std::make_unique<Clerk>(process, method); });
      network.connect(0, host);
    }
    network.run_for(1s);
  }
  [[nodiscard]] Customer& customer() const {
    return static_cast<Customer&>(network.process(0)->application());
  }
  /// From 1.
  [[nodiscard]] Clerk& clerk(HostId host) const {
    return static_cast<Clerk&>(network.process(host)->application());
  }

  Network network{1};
};

std::vector<std::string> alike(std::size_t count) { return {count, "invoice.total"}; }

testing::AssertionResult mentions(std::string_view text, std::string_view words) {
  if (text.find(words) != text.npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the text is: " << text;
}

TEST(ServerChoice, AServerThatFailsEverythingGetsLittleUntilItRecovers) {
  for (const std::size_t at_once : {1U, 4U, 8U, 64U}) {
    SCOPED_TRACE(at_once);
    const Office office{alike(4)};
    office.clerk(2).failing_share = 1;
    office.customer().call(400, at_once);
    EXPECT_LT(office.clerk(2).calls, 400U / 16);

    office.clerk(2).failing_share = 0;
    office.customer().call(at_once < 64 ? 600 : 4000, at_once);
    office.clerk(2).calls = 0;
    office.customer().call(200, at_once);
    EXPECT_GT(office.clerk(2).calls, 200U / 6);
  }
}

TEST(ServerChoice, FailingHalfAtOnceEarnsNoExtraCalls) {
  const Office office{alike(4)};
  office.clerk(2).failing_share = 0.5;
  office.customer().call(1000, 8);
  EXPECT_LE(office.clerk(2).calls, 1000U / 4);
}

TEST(ServerChoice, FailuresThatAllShareLeaveTheFasterServerMoreCalls) {
  const Office office{alike(2)};
  office.clerk(1).failing_share = office.clerk(2).failing_share = 0.3;
  office.clerk(2).work_time = 200ms;
  office.customer().call(600, 8);
  EXPECT_GT(office.clerk(1).calls, 2 * office.clerk(2).calls);
}

TEST(CallWaits, NameNearMissesInTheErrorAndInEventsAtGrowingIntervals) {
  const Office office{{"invoices.total", "weather"}};
  const Time start = office.network.now();
  const Error error = office.customer().call(1, 1, 100s).at(0).error();
  EXPECT_EQ(error.code(), Errc::timed_out);
  EXPECT_EQ(error.message(),
            "no server offered the method invoice.total before the deadline; did you mean "
            "invoices.total?");
  std::vector<std::int64_t> seconds;
  for (const auto& [time, event] : office.customer().stalls) {
    seconds.push_back((time - start) / 1s);
    EXPECT_EQ(event.topic, "invoice.total");
    EXPECT_TRUE(mentions(event.message, "did you mean invoices.total?"));
  }
  EXPECT_EQ(seconds, (std::vector<std::int64_t>{10, 30, 70}));
}

TEST(CallWaits, SayThatThereIsNoPeer) {
  const Office office{{}};
  EXPECT_TRUE(mentions(office.customer().call(1, 1, 1s).at(0).error().message(), "has no peers"));
}

TEST(CallWaits, NameTheServerThatDoesNotAnswerAndItsLastFailure) {
  const Office office{alike(1)};
  office.clerk(1).failing_share = 1;
  office.customer().call(1, 1);
  office.clerk(1).failing_share = 0;
  office.clerk(1).work_time = 1h;
  const Error error = office.customer().call(2, 2, 15s).at(0).error();
  EXPECT_TRUE(mentions(error.message(), "clerk1 did not answer the call of invoice.total"));
  EXPECT_TRUE(mentions(error.message(), "the disk is gone"));
  ASSERT_EQ(office.customer().stalls.size(), 1U);
  EXPECT_EQ(office.customer().stalls[0].second.peer, "clerk1");
  EXPECT_TRUE(mentions(office.customer().stalls[0].second.message, "2 calls wait"));
}

TEST(CallWaits, AreNoStallWhileRepliesComeOrOnceTheyAreUsual) {
  const Office office{alike(1)};
  office.clerk(1).work_time = 3s;
  office.customer().call(20, 20);
  EXPECT_TRUE(office.customer().stalls.empty());
  office.clerk(1).work_time = 1min;
  office.customer().call(10, 1);
  EXPECT_LE(office.customer().stalls.size(), 3U);
}

}  // namespace
}  // namespace towpath::simulation
