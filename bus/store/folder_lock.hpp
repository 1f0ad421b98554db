#pragma once

#include "transport/loop/descriptor.hpp"

namespace towpath::store {

/// An exclusive lock on a folder, which ends with this object or its process. A forked child has no
/// share in it, so an orphan cannot keep a store from its next publisher.
class FolderLock {
 public:
  /// `folder` must outlive it.
  explicit FolderLock(int folder) noexcept : folder_{folder} {}
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  /// 0, or the `errno` of the failure: `EWOULDBLOCK` if another has the lock.
  [[nodiscard]] int take();

 private:
  static void leave_all_in_child() noexcept;

  int folder_;
  transport::Descriptor locked_;
};

}  // namespace towpath::store
