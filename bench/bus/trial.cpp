#include "bus/trial.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>
#include <utility>

namespace bench {
namespace {

Usage usage_of(const rusage& used) {
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  return {seconds(used.ru_utime) + seconds(used.ru_stime),
          static_cast<double>(used.ru_maxrss) / 1024};
}

}  // namespace

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{std::string{"not so: "} + what};
}

Usage own_usage() {
  rusage used{};
  getrusage(RUSAGE_SELF, &used);
  return usage_of(used);
}

void Semaphore::post(int count) {
  while (count-- > 0) sem_post(&semaphore_);
}

void Semaphore::wait(int count) {
  while (count > 0) count -= sem_wait(&semaphore_) == 0 ? 1 : 0;
}

void Board::announce(const std::string& address) {
  address.copy(address_.data(), address_.size() - 1);
  announced_.post();
}

std::string Board::address() {
  announced_.wait();
  announced_.post();
  return address_.data();
}

std::string Board::free_address() const {
  return link == Link::tcp ? "tcp://127.0.0.1:0"
                           : "ipc://@towpath-bench-" + std::to_string(getpid());
}

void Board::mark_start() {
  Clock::rep unset = 0;
  start_.compare_exchange_strong(unset, Clock::now().time_since_epoch().count());
}

void Board::mark_end() {
  const Clock::rep now = Clock::now().time_since_epoch().count();
  for (Clock::rep latest = end_; latest < now && !end_.compare_exchange_weak(latest, now);) {
  }
}

double Board::seconds() const {
  return std::chrono::duration<double>{Clock::duration{end_ - start_}}.count();
}

Trial::Trial(Link link) {
  void* memory =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "memory can be shared");
  board_ = new (memory) Board;
  board_->link = link;
}

Trial::~Trial() { munmap(board_, sizeof(Board)); }

void Trial::start(const std::function<void(Board&)>& role) {
  std::fflush(stdout);
  const pid_t child = fork();
  require(child >= 0, "a process can be started");
  if (child > 0) {
    children_.push_back(child);
    return;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  alarm(120);
  try {
    role(*board_);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

std::vector<Usage> Trial::join() {
  std::vector<Usage> usages;
  for (const pid_t child : std::exchange(children_, {})) {
    int status = 0;
    rusage used{};
    require(wait4(child, &status, 0, &used) == child && status == 0, "every process succeeds");
    usages.push_back(usage_of(used));
  }
  return usages;
}

}  // namespace bench
