#pragma once

#include <semaphore.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;

/// A count that processes can wait on.
class Semaphore {
 public:
  Semaphore() { sem_init(&semaphore_, 1, 0); }
  void post(int count = 1);
  void wait(int count = 1);

 private:
  sem_t semaphore_{};
};

enum class Link { tcp, ipc };

/// What the processes of one trial share.
struct Board {
  void announce(const std::string& address);
  /// Waits until there is one.
  [[nodiscard]] std::string address();
  void mark_start();
  void mark_end();
  [[nodiscard]] double seconds() const;

  /// Where a role should listen: on a free port of loopback, or under a name of its own.
  [[nodiscard]] std::string free_address() const;

  Link link = Link::tcp;
  Semaphore ready;
  Semaphore done;
  std::atomic<std::uint64_t> sent{0};
  std::atomic<std::uint64_t> sent_sum{0};
  std::atomic<std::uint64_t> received{0};
  std::atomic<std::uint64_t> received_sum{0};
  std::array<double, 4> figures{};

 private:
  Semaphore announced_;
  std::array<char, 128> address_{};
  std::atomic<Clock::rep> start_{0};  // the earliest mark
  std::atomic<Clock::rep> end_{0};    // the latest
};

struct Usage {
  double cpu_seconds = 0;
  double peak_mib = 0;
};

/// Runs each role in a fresh process. The caller has no threads, since it forks.
class Trial {
 public:
  explicit Trial(Link link = Link::tcp);
  ~Trial();
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  [[nodiscard]] Board& board() const { return *board_; }
  void start(const std::function<void(Board&)>& role);
  /// Waits for the roles, and throws unless all succeeded. In the order started.
  std::vector<Usage> join();

 private:
  Board* board_;
  std::vector<pid_t> children_;
};

/// Of this process, so far.
[[nodiscard]] Usage own_usage();
/// Throws, so that no figure comes of a run that went wrong.
void require(bool holds, const char* what);

}  // namespace bench
