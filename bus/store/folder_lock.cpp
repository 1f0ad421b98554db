#include "store/folder_lock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>

#include <mutex>
#include <set>

namespace towpath::store {
namespace {

struct HeldLocks {
  /// Also held during a fork, so that no child gets a lock that is not listed.
  std::mutex mutex;
  std::set<const FolderLock*> all;
};

/// Never destroyed, since a store may close during exit.
HeldLocks& held_locks() {
  static auto* const held = new HeldLocks;
  return *held;
}

}  // namespace

int FolderLock::take() {
  HeldLocks& held = held_locks();
  [[maybe_unused]] static const int registered = ::pthread_atfork(
      [] { held_locks().mutex.lock(); }, [] { held_locks().mutex.unlock(); }, leave_all_in_child);
  const std::lock_guard lock{held.mutex};
  held.all.insert(this);
  locked_ = transport::Descriptor{::openat(folder_, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  return locked_ && ::flock(locked_.get(), LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
}

FolderLock::~FolderLock() {
  HeldLocks& held = held_locks();
  const std::lock_guard lock{held.mutex};
  held.all.erase(this);
  // A child of `posix_spawn` runs no fork handlers, and has the descriptor until it executes.
  if (locked_) ::flock(locked_.get(), LOCK_UN);
}

// Each number stays open, on a description that has no lock, so that the child cannot reuse it.
void FolderLock::leave_all_in_child() noexcept {
  HeldLocks& held = held_locks();
  for (const FolderLock* each : held.all) {
    if (each->locked_) ::dup3(each->folder_, each->locked_.get(), O_CLOEXEC);
  }
  held.mutex.unlock();
}

}  // namespace towpath::store
