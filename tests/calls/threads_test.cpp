// Buses under a real limit on threads, in a process of their own.
#include <sys/resource.h>
#include <unistd.h>

#include "calls/support.hpp"

namespace towpath::test {
namespace {

/// Returns 0, or the number of the step that failed.
int run_out_of_threads() {
  constexpr uid_t nobody = 65534;
  if (::geteuid() == 0 && ::setuid(nobody) != 0) return 1;  // the limit does not bind root
  const Events events;
  Ends ends{events.attach(patient()), patient()};
  const Server server = ends.server.serve<int, std::string>(
      "pad", ends.pool, [](int size) { return std::string(static_cast<std::size_t>(size), ' '); });
  const auto client = ends.caller.client<int, std::string>("pad");
  const rlimit none{1, 1};
  if (::setrlimit(RLIMIT_NPROC, &none) != 0) return 2;

  try {
    const Bus another;
    return 3;
  } catch (const Exception& failure) {
    if (std::string_view{failure.what()}.find("ulimit -u") == std::string_view::npos) return 4;
  }
  if (client.call(100'000, patience).get().size() != 100'000) return 5;
  if (!ends.caller.close(patience)) return 6;
  return events.next(Event::Kind::peer_left).cause == Errc::ok ? 0 : 7;
}

TEST(OutOfThreads, ANewBusIsRefusedAndRunningOnesGoOn) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(run_out_of_threads()), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace towpath::test
