#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "runtime/cpus.hpp"
#include "runtime/support.hpp"
#include "runtime/thread.hpp"

namespace towpath::test {
namespace {

// Destroyed after main, with the process-wide pools still running.
const ThreadPool global_pool{1};

std::string thread_name() {
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  return name.data();
}

TEST(Process, ThreadsAreNamed) {
  const ThreadPool pool{{.threads = 1, .name = "a-very-long-pool-name"}};
  EXPECT_EQ(pool.submit(thread_name).get(), "a-very-long-p-0");
  EXPECT_TRUE(async(thread_name).get().starts_with("towpath-cpu-"));
  EXPECT_TRUE(async_io(thread_name).get().starts_with("towpath-blk-"));
}

bool blocks(int number) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return sigismember(&blocked, number) == 1;
}

TEST(Process, AChildOfAPoolsHandlerCanBeTerminated) {
  const auto spawn_sleeper = [] {
    std::string program = "sleep";
    std::string seconds = "60";
    const std::array<char*, 3> words{program.data(), seconds.data(), nullptr};
    pid_t child = -1;
    EXPECT_EQ(posix_spawnp(&child, "sleep", nullptr, nullptr, words.data(), environ), 0);
    return child;
  };
  const pid_t child = global_pool.submit(spawn_sleeper).get();
  ASSERT_GT(child, 0);
  kill(child, SIGTERM);
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM) << status;
}

TEST(Process, PoolsHaveTheProgramsSignalMaskWhicheverThreadMakesThem) {
  std::jthread{[] {
    sigset_t chosen;
    sigemptyset(&chosen);
    sigaddset(&chosen, SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &chosen, nullptr);
    const auto has_that_mask = [] {
      return blocks(SIGUSR2) && !blocks(SIGTERM) && !blocks(SIGINT);
    };
    EXPECT_TRUE(ThreadPool{1}.submit(has_that_mask).get());
    detail::start_thread("internal", [&] {
      EXPECT_TRUE(blocks(SIGTERM));
      EXPECT_FALSE(blocks(SIGSEGV));
      EXPECT_TRUE(ThreadPool{1}.submit(has_that_mask).get());
    }).join();
  }}.join();
}

/// Survives a signal that comes twice, and should not survive one that comes later.
[[noreturn]] void signal_twice_and_then_again() {
  const std::stop_token stop = termination_token();
  const Time start = Clock::now();
  std::raise(SIGTERM);
  // On a stalled machine the repeat would not be one.
  if (Clock::now() - start < 100ms) std::raise(SIGTERM);
  if (Channel<int>{}.receive(stop).code() == Errc::cancelled) std::fputs("stopping\n", stderr);
  static_cast<void>(Channel<int>{}.receive(detail::repeated_signal_window));
  std::raise(SIGTERM);
  _exit(0);
}

TEST(Process, ARepeatedSignalIsOneRequestAndALaterOneEndsIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(signal_twice_and_then_again(), ::testing::KilledBySignal(SIGTERM), "stopping");
}

#ifndef __SANITIZE_THREAD__  // which cannot start a thread after a fork
/// The exit status of `body` as process 1, or `refused` where there can be no new namespace.
int status_as_process_one(void (*body)(), int refused) {
  const auto status_of = [](const auto& child_body) {
    const pid_t child = fork();
    if (child == 0) _exit(child_body());
    int status = 0;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  };
  return status_of([&] {
    if (unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) return refused;
    return status_of([&] { return body(), 0; });
  });
}

TEST(Process, ASecondSignalEndsProcessOneToo) {
  constexpr int refused = 77;
  const int status = status_as_process_one(signal_twice_and_then_again, refused);
  if (status == refused) GTEST_SKIP() << "this system allows no new process namespace";
  EXPECT_EQ(status, 128 + SIGTERM);
}
#endif

TEST(Process, SignalsNeitherShortenNorRestartAWait) {
  struct sigaction ignore{};
  struct sigaction before{};
  ignore.sa_handler = [](int) {};
  ASSERT_EQ(sigaction(SIGUSR1, &ignore, &before), 0);
  {
    const std::jthread pest{[target = pthread_self()](const std::stop_token& stop) {
      while (sleep_async({1ms, stop}).result()) pthread_kill(target, SIGUSR1);
    }};
    const Time start = Clock::now();
    EXPECT_EQ(Channel<int>{}.receive(50ms).code(), Errc::timed_out);
    EXPECT_GE(Clock::now() - start, 50ms);
  }
  sigaction(SIGUSR1, &before, nullptr);
}

TEST(Process, ForkedChildIsRefusedByAnInheritedPoolAndDestroysIt) {
  auto pool = std::make_unique<ThreadPool>(2);
  pool->submit([] {}).get();
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = pool->post([] {}).code() == Errc::closed;
    pool.reset();
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(pool->submit([] { return 1; }).get(), 1);
}

TEST(Process, CountsOnlyTheCpusItMayUse) {
  std::jthread{[] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_cpus(), 1);
    EXPECT_EQ(ThreadPool{}.size(), 1);
  }}.join();
}

TEST(Process, ReadsTheTightestControlGroupQuota) {
  namespace fs = std::filesystem;
  const fs::path root = fs::path{testing::TempDir()} / ("cgroup-" + std::to_string(getpid()));
  const auto write = [&](const fs::path& file, const char* text) {
    fs::create_directories((root / file).parent_path());
    std::ofstream{root / file} << text;
  };
  const auto quota = [&](const char* membership) {
    write("self", membership);
    return detail::cpu_quota(root / "self", root);
  };
  write("a/cpu.max", "250000 100000\n");
  write("a/b/cpu.max", "max 100000\n");
  write("a/b/c/cpu.max", "800000 100000\n");
  write("cpu/old/cpu.cfs_quota_us", "50000\n");
  write("cpu/old/cpu.cfs_period_us", "100000\n");
  write("cpu/cpu.cfs_quota_us", "-1\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota("0::/a/b/c\n"), 3);
  EXPECT_EQ(quota("3:cpuset:/a\n2:cpu,cpuacct:/old\n"), 1);
  EXPECT_EQ(quota("2:cpu,cpuacct:/\n0::/\n"), std::nullopt);
  fs::remove_all(root);
}

}  // namespace
}  // namespace towpath::test
