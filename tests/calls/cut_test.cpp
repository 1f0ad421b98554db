#include <atomic>

#include "calls/support.hpp"
#include "support/relay.hpp"

namespace towpath::test {
namespace {

TEST(CutLink, AHandlerRunsOnceAndItsReplyArrivesAfterTheReconnect) {
  const ThreadPool pool{1};
  const Gate gate;
  std::atomic<int> runs = 0;
  Bus serving{{.peer_timeout = patience}};
  const Server server = serving.serve<int, std::string>("count", pool, [&](int size) {
    ++runs;
    gate.pass();
    return std::string(static_cast<std::size_t>(size), 'x');
  });
  Relay relay{serving.listen("tcp://127.0.0.1:0")};
  Bus calling{{.peer_timeout = patience}};
  calling.connect(relay.address());

  const Future<std::string> reply = calling.client<int, std::string>("count").call(5000, patience);
  gate.await_arrival();
  relay.reset_after(1000);  // within the reply
  gate.open();
  EXPECT_EQ(reply.get().size(), 5000U);
  EXPECT_EQ(relay.resets(), 1U);
  EXPECT_EQ(runs, 1);
}

}  // namespace
}  // namespace towpath::test
