#pragma once

#include <memory>
#include <mutex>
#include <towpath/io/detail/strand.hpp>
#include <unordered_set>

namespace towpath::detail {

/// Waits for the descriptors of all parked strands at once, as one job of the I/O pool that runs
/// only while there are any.
class Watcher {
 public:
  /// The process's own, made again in a forked child and never destroyed.
  static Watcher& instance();

  /// Wakes `strand` once, when its descriptor is ready, and keeps it alive until then.
  void watch(std::shared_ptr<Strand> strand);
  void forget(const std::shared_ptr<Strand>& strand);

  Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

 private:
  void run();

  const int changed_;  // an eventfd that interrupts the poll

  std::mutex mutex_;
  std::unordered_set<std::shared_ptr<Strand>> strands_;
  bool is_running_ = false;
};

}  // namespace towpath::detail
