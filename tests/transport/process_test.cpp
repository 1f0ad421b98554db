#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>
#include <set>

#include "support.hpp"

namespace towpath::transport::testing {
namespace {

/// ThreadSanitizer keeps two pipes to its symbolizer, once it has had a suppression to match.
bool is_the_sanitizers([[maybe_unused]] int number) {
#ifdef __SANITIZE_THREAD__
  struct stat status{};
  return ::fstat(number, &status) == 0 && S_ISFIFO(status.st_mode);
#else
  return false;
#endif
}

std::set<int> open_descriptors() {
  std::set<int> all;
  for (int number = 0; number < 1024; ++number) {
    if (::fcntl(number, F_GETFD) != -1 && !is_the_sanitizers(number)) all.insert(number);
  }
  return all;
}

std::optional<Peer> global_server;
std::optional<Peer> global_client;

TEST(Process, ExitsCleanlyWithGlobalTransports) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const KeyPair keys = KeyPair::generate();
    const Security security{keys, {keys.public_key()}};
    global_server.emplace(security).listen("inproc://global");
    global_client.emplace(security).dial(global_server->listen("tcp://localhost:0"),
                                         keys.public_key());
    greet(*global_client, *global_server);
    std::exit(0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

TEST(Process, PassesNoDescriptorOnToProgramsAndKeepsNone) {
  const Folder folder;
  const std::set<int> before = open_descriptors();
  {
    const KeyPair keys = KeyPair::generate();
    Peer server{{keys, {keys.public_key()}}};
    Peer client{{keys}};
    for (const std::string& address : {std::string{"tcp://127.0.0.1:0"}, "ipc://" + folder / "b"}) {
      client.dial(server.listen(address), keys.public_key());
      greet(client, server);
    }
    for (const int number : open_descriptors()) {
      EXPECT_TRUE(before.contains(number) || (::fcntl(number, F_GETFD) & FD_CLOEXEC) != 0);
    }
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST(Process, IsUnharmedByAForkedChild) {
  const Folder folder;
  Peer server;
  Peer client;
  client.dial(server.listen("ipc://" + folder / "bus"));
  const Ends ends = greet(client, server);
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  client.say(ends.dialled, "after the fork");
  EXPECT_EQ(server.hear(), "after the fork");
}

TEST(Process, RidesOutSignals) {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  ::sigaction(SIGALRM, &action, nullptr);
  const itimerval often{{0, 200}, {0, 200}};
  ::setitimer(ITIMER_REAL, &often, nullptr);
  for (int round = 0; round < 20; ++round) {
    Peer server;
    Peer client;
    client.dial(server.listen("tcp://localhost:0"));
    const Ends ends = greet(client, server);
    for (int index = 0; index < 100; ++index) server.say(ends.accepted, std::to_string(index));
    for (int index = 0; index < 100; ++index) EXPECT_EQ(client.hear(), std::to_string(index));
  }
  std::vector<LinkEvent> events;
  const Time deadline = Clock::now() + 20ms;
  Transport idle{{}};
  poll_once(idle, deadline, events);
  EXPECT_GE(Clock::now(), deadline);
  const itimerval never{};
  ::setitimer(ITIMER_REAL, &never, nullptr);
}

TEST(Process, HoldsFiveHundredTransportsOnOneListener) {
  constexpr std::size_t count = 500;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  ASSERT_GE(files.rlim_cur, 8 * count) << "raise the hard limit on open files";

  Peer server;
  const std::string address = server.listen("tcp://127.0.0.1:0");
  std::deque<Transport> clients;
  std::set<LinkId> links;
  while (clients.size() < count) {
    Transport& client = clients.emplace_back(Security{});
    client.connect(address, {}, false);
    client.send(poll_until(client, Kind::dialled).back().link, {SharedBytes{std::string{"hi"}}});
    links.insert(server.await(Kind::accepted).link);
    EXPECT_EQ(server.hear(), "hi");
  }
  for (const LinkId link : links) server.say(link, "welcome");
  for (Transport& client : clients) EXPECT_EQ(poll_until(client, Kind::packet).size(), 1U);
  clients.clear();
  while (!links.empty()) ASSERT_EQ(links.erase(server.expect(Kind::down).link), 1U);
}

}  // namespace
}  // namespace towpath::transport::testing
