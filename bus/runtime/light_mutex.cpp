#include "light_mutex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace towpath::detail {

// Whoever gets the lock here leaves it wanted, and so wakes the next waiter in turn.
void LightMutex::wait() noexcept {
  constexpr timespec longest_wait{0, 1'000'000};
  for (;;) {
    is_wanted_ = 1;
    if (!is_held_.exchange(true)) return;
    syscall(SYS_futex, &is_wanted_, FUTEX_WAIT_PRIVATE, 1, &longest_wait);
  }
}

void LightMutex::wake() noexcept {
  is_wanted_ = 0;
  syscall(SYS_futex, &is_wanted_, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace towpath::detail
