#pragma once

#include <array>
#include <cstddef>
#include <towpath/runtime/executor.hpp>
#include <vector>

namespace towpath::detail {

/// The jobs that a step leaves for after its unlock. The first few need no allocation.
class Deferred {
 public:
  void add(Job job);
  /// `other` is empty.
  void move_to(Deferred& other) noexcept;
  void run();
  /// From within a job: runs those that this thread has yet to get to.
  static void run_rest();

 private:
  void run_remaining();

  static thread_local Deferred* running_;
  Deferred* outer_ = nullptr;
  std::size_t next_ = 0;
  std::array<Job, 4> first_;
  std::size_t count_ = 0;
  std::vector<Job> more_;
};

}  // namespace towpath::detail
