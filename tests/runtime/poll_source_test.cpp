// Waiting threads that watch something in place of sleeping, and the mutex of the hot paths.
#include "runtime/poll_source.hpp"

#include "support.hpp"

namespace towpath::test {
namespace {

/// Its input is jobs, which whoever watches runs.
class JobPollSource final : public detail::PollSource {
 public:
  void bring(Job job) const { input_.send(std::move(job)).or_throw(); }
  void await_watcher() const { watchers_.receive().or_throw(); }

  bool acquire(Time /*deadline*/) noexcept override { return true; }
  void watch(Time deadline) noexcept override {
    EXPECT_TRUE(watchers_.send(true));
    found_ = input_.receive(deadline).value_or(nullptr);
  }
  void release() noexcept override {
    if (Job job = std::move(found_)) job();
  }
  void interrupt() noexcept override { EXPECT_TRUE(input_.send(Job{})); }

 private:
  Channel<Job> input_{16};
  Channel<bool> watchers_{16};
  Job found_;
};

std::thread::id thread_id() { return std::this_thread::get_id(); }

TEST(PollSource, AnIdleWorkerRunsWhatItBringsIn) {
  const auto source = std::make_shared<JobPollSource>();
  ThreadPool pool{1};
  const Channel<bool> is_same{1};
  pool.post([&] { detail::expect_from(source); }).or_throw();
  source->await_watcher();
  source->bring([&] {
    const auto compare = [is_same, id = thread_id()] {
      EXPECT_TRUE(is_same.send(id == thread_id()));
    };
    pool.post(compare).or_throw();
  });
  EXPECT_TRUE(is_same.receive().value());
}

TEST(PollSource, AWatchingWorkerStillTakesOtherWorkAndShutsDown) {
  const auto source = std::make_shared<JobPollSource>();
  ThreadPool pool{1};
  for (const int n : range(0, 2)) {
    const auto expect = [&] { return detail::expect_from(source), n; };
    EXPECT_EQ(pool.submit(expect).get(), n);
    source->await_watcher();
  }
  EXPECT_TRUE(pool.shutdown());
}

TEST(PollSource, AWorkerThatWatchesCannotAddToAPoolThatHasShutDown) {
  const auto source = std::make_shared<JobPollSource>();
  ThreadPool pool{1};
  const Channel<std::string_view> posted{1};
  pool.post([&] { detail::expect_from(source); }).or_throw();
  source->await_watcher();
  source->bring([&pool, posted] {
    EXPECT_TRUE(pool.shutdown());
    EXPECT_TRUE(posted.send(to_string(pool.post([] {}).code())));
  });
  EXPECT_EQ(*posted.receive(), "closed");
}

TEST(PollSource, EndsAtTheWaitsDeadlineOrStop) {
  const auto source = std::make_shared<JobPollSource>();
  detail::Signal silent;
  const auto nothing = [&] { return detail::expect_from(source), false; };
  const std::stop_source stop;
  const std::jthread stopper{[&] {
    source->await_watcher();
    stop.request_stop();
  }};
  EXPECT_EQ(detail::retry(silent, stop.get_token(), nothing), Errc::cancelled);
  EXPECT_EQ(detail::retry(silent, 5ms, nothing), Errc::timed_out);
}

TEST(Mutex, AdmitsOneOfManyThreadsAtATime) {
  constexpr int threads = 8;
  constexpr int turns = 20'000;
  detail::Mutex mutex;
  int count = 0;
  const auto work = [&] {
    for (int turn = 0; turn < turns; ++turn) {
      const std::lock_guard lock{mutex};
      const int before = count;
      if (turn % 256 == 0) std::this_thread::yield();
      count = before + 1;
    }
  };
  std::vector<std::jthread> workers;
  while (workers.size() < threads) workers.emplace_back(work);
  workers.clear();
  EXPECT_EQ(count, threads * turns);
}

}  // namespace
}  // namespace towpath::test
