#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <towpath/runtime/detail/mutex.hpp>

namespace towpath::detail {

// Whoever gets the lock here leaves it `wanted`, and so wakes the next waiter when it unlocks.
void Mutex::wait() noexcept {
  while (state_.exchange(wanted, std::memory_order_acquire) != open) {
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, wanted, nullptr);
  }
}

void Mutex::wake(void* address) noexcept { syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace towpath::detail
