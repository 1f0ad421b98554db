#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <towpath/runtime.hpp>
#include <vector>

namespace towpath::test {

using namespace std::chrono_literals;

using Box = std::unique_ptr<int>;
using Ints = std::vector<int>;

inline Ints range(int first, int end) {
  Ints values(static_cast<std::size_t>(end - first));
  std::iota(values.begin(), values.end(), first);
  return values;
}

/// A channel that holds 0 to `count` - 1 and has no more room.
inline Channel<int> filled(int count) {
  const Channel<int> channel{static_cast<std::size_t>(count)};
  for (int i = 0; i < count; ++i) channel.send(i).or_throw();
  return channel;
}

inline Ints held(const Receiver<int>& channel) {
  return channel.receive_batch(SIZE_MAX, 0s).value_or({});
}

/// Occupies one of a pool's workers until it is released or destroyed.
class Occupied {
 public:
  explicit Occupied(const ThreadPool& pool) {
    const Channel<bool> started{1};
    pool.post([started, released = release_.future()] {
          started.send(true).or_throw();
          released.wait().or_throw();
        })
        .or_throw();
    started.receive().or_throw();
  }
  void release() const { release_.set_value(); }

 private:
  Promise<void> release_;
};

/// An executor that runs nothing until told to.
class ManualLoop {
 public:
  ManualLoop() = default;
  ManualLoop(const ManualLoop&) = delete;

  Status post(Job job) { return jobs_.send(std::move(job), 0s); }
  void run_one() { jobs_.receive().value()(); }
  void drop_one() { jobs_.receive().or_throw(); }
  void close() { jobs_.close(); }
  std::size_t run_queued() {
    std::size_t count = 0;
    for (; queued() != 0; ++count) run_one();
    return count;
  }
  [[nodiscard]] std::size_t queued() const { return jobs_.size(); }

 private:
  Channel<Job> jobs_{1024};
};

/// Collects the messages of errors that reach a pool's hook.
struct HookLog {
  Channel<std::string> messages{16};

  [[nodiscard]] ErrorHook hook() const {
    return [log = messages](const Error& error) { log.send(error.message()).or_throw(); };
  }
};

}  // namespace towpath::test
