// Threads that read a bus's sockets themselves while they wait.
#include <pthread.h>

#include "support.hpp"
#include "support/loopback.hpp"

namespace towpath::test {
namespace {

std::string own_thread_name() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

TEST(Reading, LeavesInlineHandlersToTheIoThread) {
  Ends ends;
  const Server where = ends.caller.serve<int, std::string>(
      "where", ends.pool, [](int) { return own_thread_name(); }, {.run_inline = true});
  const auto ask_back = ends.server.client<int, std::string>("where");
  const Server relay = ends.server.serve<int, std::string>(
      "relay", ends.pool, [&](int number) { return ask_back.call(number, patience).result(); });
  const auto client = ends.caller.client<int, std::string>("relay");
  for (const int n : numbers(0, 50)) EXPECT_EQ(client.call(n, patience).get(), "towpath-io");
}

TEST(Reading, EndsWithTheBusSoThatItsPortAndThePoolAreFree) {
  ThreadPool pool{1};
  std::string address = any_own_port();
  for (const int n : numbers(0, 10)) {
    Bus server;
    address = server.listen(address);
    const Server echo = server.serve<int, int>("echo", pool, [](int number) { return number; });
    Bus caller;
    caller.connect(address);
    const auto client = caller.client<int, int>("echo");
    EXPECT_EQ(client.call(n, patience).get(), n);
    EXPECT_TRUE(succeeded(server.close(patience)));
  }
  EXPECT_TRUE(succeeded(pool.shutdown(Shutdown::finish, patience)));
}

TEST(Reading, IsSharedByManyWaitersWhoEachGetTheirOwnReplies) {
  Ends ends;
  const Server negate = ends.server.serve<int, int>("negate", ends.pool, [](int n) { return -n; });
  const auto client = ends.caller.client<int, int>("negate");
  const ThreadPool callers{6};
  std::vector<Future<void>> done;
  for (const int caller : numbers(0, 6)) {
    done.push_back(callers.submit([&, caller] {
      for (const int n : numbers(caller * 200, (caller + 1) * 200)) {
        ASSERT_EQ(client.call(n, patience).get(), -n);
      }
    }));
  }
  for (const Future<void>& one : done) one.get(patience);
}

TEST(Reading, IsNotNeededForABurstOfCallsToLeave) {
  Ends ends;
  const Channel<int> arrived{64};
  const Server server = ends.server.serve<int, int>(
      "note", ends.pool, [&](int n) { return arrived.send(n).transform([&] { return n; }); },
      {.concurrency = 1});
  const auto client = ends.caller.client<int, int>("note");
  client.wait_for_server(patience).or_throw();
  std::vector<Future<int>> replies;
  for (const int n : numbers(0, 40)) replies.push_back(client.call(n));
  for (const int n : numbers(0, 40)) EXPECT_EQ(arrived.receive(patience).value(), n);
}

}  // namespace
}  // namespace towpath::test
