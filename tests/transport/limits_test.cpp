// The transport under the system's real limits. Each test runs in a process of its own.
#include <malloc.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <array>
#include <iostream>

#include "support.hpp"
#include "transport/address/address.hpp"

namespace towpath::transport::testing {
namespace {

void in_own_process(const std::function<void()>& test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    test();
    // The parent shows only what this process writes to stderr.
    const auto& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::_Exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

void set_limit(int resource, rlim_t most) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = std::min(most, limit.rlim_max);
  ASSERT_EQ(::setrlimit(resource, &limit), 0);
}

TEST(Limits, TooFewThreadsAreAnErrorThatNamesTheLimit) {
  in_own_process([] {
    constexpr uid_t nobody = 65534;
    if (::geteuid() == 0) {  // whom the limit does not bind
      ASSERT_EQ(::setuid(nobody), 0);
    }
    Transport transport{{}};
    set_limit(RLIMIT_NPROC, 1);
    EXPECT_TRUE(says(thrown_by([&] { transport.listen("tcp://127.0.0.1:0"); }),
                     Errc::limit_exceeded, "ulimit -u"));
    set_limit(RLIMIT_NPROC, RLIM_INFINITY);
    EXPECT_NO_THROW(transport.listen("tcp://127.0.0.1:0"));
  });
}

#ifndef __SANITIZE_ADDRESS__  // its checks of objects need descriptors of their own
rlim_t first_free_descriptor() {
  const Descriptor probe{::dup(STDERR_FILENO)};
  return static_cast<rlim_t>(probe.get());
}

TEST(Limits, TooFewDescriptorsAreAnErrorThatNamesTheLimit) {
  in_own_process([] {
    int failures = 0;
    for (const bool listens : {true, false}) {
      for (rlim_t spare = 0; spare < 30; ++spare) {
        Transport transport{{}};
        const rlim_t most = first_free_descriptor() + spare;
        set_limit(RLIMIT_NOFILE, most);
        std::optional<Error> error;
        try {
          if (listens) {
            transport.listen("tcp://127.0.0.1:0");
          } else {
            transport.connect("ipc://@towpath.test.nobody", {}, false);  // it is never polled
          }
        } catch (const Exception& failure) {
          error = Error{failure.code(), failure.what()};
        }
        set_limit(RLIMIT_NOFILE, RLIM_INFINITY);
        if (!error) break;
        ++failures;
        EXPECT_TRUE(says(error, Errc::io_error, std::to_string(most) + " with `ulimit -n`"));
      }
    }
    EXPECT_GT(failures, 12);
    EXPECT_LT(failures, 30);
  });
}

// With nobody left waiting to be accepted, libzmq has nothing to spin on.
TEST(Limits, AListenerOutOfDescriptorsTurnsNewcomersAwayAndKeepsItsPeers) {
  in_own_process([] {
    // Below all of the transports', so that one which they close late makes no room.
    const rlim_t most = first_free_descriptor();
    Peer server;
    Peer client;
    const std::string address = server.listen("tcp://127.0.0.1:0");
    client.dial(address);
    const Ends ends = greet(client, server);
    SocketAddress where = SocketAddress::of(Address::parse(address)).value();
    std::array<Descriptor, 3> newcomers;
    for (Descriptor& socket : newcomers) socket = Descriptor{::socket(AF_INET, SOCK_STREAM, 0)};
    set_limit(RLIMIT_NOFILE, most);
    for (const Descriptor& socket : newcomers) {
      ASSERT_EQ(::connect(socket.get(), where.get(), where.size), 0);
      char greeting = 0;
      EXPECT_LE(::recv(socket.get(), &greeting, 1, 0), 0);
    }
    EXPECT_TRUE(says(server.expect(Kind::trouble).error, Errc::refused, "ulimit -n"));
    client.say(ends.dialled, "kept");
    EXPECT_EQ(server.hear(), "kept");

    set_limit(RLIMIT_NOFILE, RLIM_INFINITY);
    Peer later;
    later.dial(address);
    greet(later, server);
  });
}
#endif

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // which replace malloc
TEST(Limits, TheHostsAllocatorIsLeftAlone) {
  in_own_process([] {
    Peer server;
    Peer client;
    client.dial(server.listen("tcp://127.0.0.1:0"));
    client.say(greet(client, server).dialled, std::string(20'000, 'x'));
    server.hear();
    const std::size_t mapped = ::mallinfo2().hblks;
    const Bytes block(std::size_t{4} << 20);
    EXPECT_EQ(::mallinfo2().hblks, mapped + 1) << "so that freeing it gives the memory back";
  });
}
#endif

TEST(Limits, AListenerThatStoodStillDoesNotTakeItsPeersForStrangers) {
  in_own_process([] {
    const Folder folder;
    const std::string address = "ipc://" + folder / "bus";
    Transport server{{}};
    server.listen(address);
    // A peer that tires of waiting, while nothing runs the listener.
    raw_connection(address);
    Transport idle{{}};
    std::vector<LinkEvent> events;
    poll_once(idle, Clock::now() + 3100ms, events);

    Peer client;
    client.dial(address);
    // The listener must run to answer it.
    const std::jthread speaker{[&] { client.say(client.expect(Kind::dialled).link, "back"); }};
    for (const LinkEvent& event : poll_until(server, Kind::packet)) {
      EXPECT_NE(event.kind, Kind::trouble) << event.error->message();
    }
  });
}

}  // namespace
}  // namespace towpath::transport::testing
