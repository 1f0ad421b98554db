// Operations raced against each other on real threads. A seed picks the operations.

#include <algorithm>
#include <random>

#include "runtime/support.hpp"

namespace towpath::test {
namespace {

using Random = std::minstd_rand;

/// Runs the jobs at once, each on a thread of its own.
template <typename... Jobs>
void race(Jobs... jobs) {
  std::latch start{sizeof...(jobs)};
  when_all(async_io(Job{[&] {
    start.arrive_and_wait();
    jobs();
  }})...)
      .get();
}

Wait some_wait(Random& random) {
  const std::array<Wait, 3> waits{Wait{}, 0s, std::chrono::microseconds{random() % 50}};
  return waits.at(random() % waits.size());
}

Status send_somehow(const Channel<int>& channel, int value, Random& random) {
  Status outcome = Errc::timed_out;
  const auto note = [&](Status sent) { outcome = std::move(sent); };
  switch (random() % 4) {
    case 0:
      select(on_send(channel, value, note), on_send(channel, value, note), after(30us, [] {}));
      return outcome;
    case 1: {
      const auto sent = channel.send_async(value, some_wait(random));
      if (random() % 2 == 0) sent.cancel();
      return sent.result();
    }
    default:
      return channel.send(value, some_wait(random));
  }
}

Result<int> receive_somehow(const Channel<int>& channel, Random& random) {
  Result<int> outcome = Errc::timed_out;
  const auto note = [&](Result<int> value) { outcome = std::move(value); };
  switch (random() % 4) {
    case 0:
      select(on_receive(channel, note), on_receive(channel, note), after(30us, [] {}));
      return outcome;
    case 1: {
      const auto value = channel.receive_async(some_wait(random));
      if (random() % 2 == 0) value.cancel();
      return value.result();
    }
    default:
      return channel.receive(some_wait(random));
  }
}

void race_close(std::size_t capacity, unsigned seed) {
  const Channel<int> channel{capacity};
  const int close_at = static_cast<int>(seed * 37 % 400);
  std::array<Ints, 4> sent;
  std::array<Ints, 4> received;
  const auto sender = [&](unsigned id) {
    return [&, id] {
      Random random{seed * 8 + id + 1};
      for (int i = 0;; ++i) {
        if (id == 0 && i == close_at) channel.close();
        const int value = i * 4 + static_cast<int>(id);
        const Status status = send_somehow(channel, value, random);
        if (status.code() == Errc::closed) return;
        if (status) sent.at(id).push_back(value);
      }
    };
  };
  const auto receiver = [&](unsigned id) {
    return [&, id] {
      Random random{seed * 8 + id + 5};
      std::array last{-1, -1, -1, -1};
      for (;;) {
        const Result<int> value = receive_somehow(channel, random);
        if (value.code() == Errc::closed) return;
        if (!value) continue;
        EXPECT_LT(std::exchange(last.at(static_cast<std::size_t>(*value % 4)), *value), *value);
        received.at(id).push_back(*value);
      }
    };
  };
  race(sender(0), sender(1), sender(2), sender(3),  //
       receiver(0), receiver(1), receiver(2), receiver(3));

  const auto merged = [](const std::array<Ints, 4>& parts) {
    Ints all;
    for (const Ints& part : parts) all.insert(all.end(), part.begin(), part.end());
    std::ranges::sort(all);
    return all;
  };
  EXPECT_EQ(merged(received), merged(sent));
}

TEST(Race, CloseAgainstEveryKindOfSendAndReceive) {
  for (const std::size_t capacity : {0U, 1U, 64U}) {
    for (unsigned seed = 0; seed < 20; ++seed) {
      SCOPED_TRACE("capacity " + std::to_string(capacity) + ", seed " + std::to_string(seed));
      race_close(capacity, seed);
    }
  }
}

TEST(Race, SelectsThatEachSendAndReceiveAgreeOnEveryMeeting) {
  const Channel<int> a;
  const Channel<int> b;
  const auto side = [](const Channel<int>& out, const Channel<int>& in) {
    return [&] {
      for (int i = 0; i < 3000; ++i) {
        select(on_send(out, i, [](Status sent) { sent.or_throw(); }),
               on_receive(in, [&](Result<int> value) { EXPECT_EQ(*value, i); }));
      }
    };
  };
  race(side(a, b), side(b, a));
}

TEST(Race, HandlesMayGoAsSoonAsTheValueHasArrived) {
  const ThreadPool pool{1};
  for (std::size_t round = 0; round < 1000; ++round) {
    const auto channel = std::make_unique<Channel<int>>(round % 2);
    const auto promise = std::make_unique<Promise<int>>();
    const auto future = promise->future();
    ASSERT_TRUE(pool.post([channel = channel.get(), promise = promise.get()] {
      promise->set_value(1);
      channel->send(2).or_throw();
    }));
    ASSERT_EQ(future.get() + channel->receive().value(), 3);
  }
}

TEST(Race, ValueErrorCancelAndDeadlineGiveOneOutcome) {
  for (int round = 0; round < 1000; ++round) {
    const Promise<int> promise;
    const auto future = promise.future();
    std::atomic<int> wins{0};
    std::atomic<int> told{0};
    detail::on_cancel(promise, [&] { wins += promise.set_error(Errc::cancelled) ? 1 : 0; });
    race([&] { wins += promise.set_value(1) ? 1 : 0; }, [&] { future.cancel(); },
         [&] { wins += !future.wait(5us) && promise.set_error(Errc::timed_out) ? 1 : 0; },
         [&] {
           detail::on_ready(future, [&](const Result<int>&) { ++told; });
           EXPECT_LT(when_any(future, future).get(), 2);
         });
    ASSERT_EQ(wins, 1);
    ASSERT_EQ(told, 1);
  }
}

Task<> count_then_wait(std::atomic<int>& ran, Future<void> future) {
  ++ran;
  const Status status = co_await std::move(future);
  EXPECT_NE(status.code(), Errc::abandoned);
}

TEST(Race, SubmitAndCancelAgainstShutdownResolveEveryFuture) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    ThreadPool pool{{.threads = 2, .max_queued = std::size_t{seed % 3} * 4}};
    std::atomic<int> ran{0};
    std::atomic<int> succeeded{0};
    std::atomic<int> tasks{0};
    const auto submitter = [&](unsigned id) {
      return [&, id] {
        Random random{seed * 2 + id + 1};
        std::vector<Future<void>> futures;
        for (int i = 0; i < 40; ++i) {
          const auto future = futures.emplace_back(pool.submit([&] { ++ran; }));
          const auto task = pool.spawn(count_then_wait(tasks, future));
          if (random() % 4 == 0) task.cancel();
          if (random() % 4 == 0) task.wait().or_throw();
        }
        for (const auto& future : futures) succeeded += future.result() ? 1 : 0;
      };
    };
    const auto stopper = [&](Shutdown mode) {
      return [&, mode] {
        for (unsigned i = 0; i < seed % 10; ++i) pool.submit([] {}).wait().or_throw();
        EXPECT_TRUE(pool.shutdown(mode));
      };
    };
    race(submitter(0), submitter(1), stopper(Shutdown::finish),
         stopper(seed % 2 == 0 ? Shutdown::finish : Shutdown::cancel));
    EXPECT_EQ(ran, succeeded);
  }
}

TEST(Race, DrainAgainstSendsCancelAndShutdownLosesNothing) {
  for (unsigned seed = 0; seed < 180; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    ThreadPool pool{2};
    const Channel<int> in{std::array<std::size_t, 3>{0, 2, 64}.at(seed % 3)};
    const Channel<int> out{200};
    DrainOptions<Channel<int>> options{.concurrency = 3, .look_ahead = 4};
    if (seed % 2 == 0) options.key = [](int value) { return value / 8; };
    const auto drained =
        pool.drain(in, [&](int value) { return out.send(value); }, std::move(options));
    std::latch midway{1};
    int sent = 0;
    race(
        [&] {
          for (; sent < 200 && in.send(sent); ++sent) {
            if (sent == static_cast<int>(seed)) midway.count_down();
          }
          in.close();
        },
        [&] {
          midway.wait();
          if (seed / 6 % 3 == 1) drained.cancel();
          if (seed / 6 % 3 == 2) pool.shutdown(Shutdown::cancel).or_throw();
          drained.wait().or_throw();
          in.close();
        });
    Ints all = held(out);
    EXPECT_TRUE(all.size() == 200 || !drained.result());
    for (const int value : in) all.push_back(value);
    std::ranges::sort(all);
    EXPECT_EQ(all, range(0, sent));
  }
}

}  // namespace
}  // namespace towpath::test
