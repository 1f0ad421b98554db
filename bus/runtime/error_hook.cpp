#include "error_hook.hpp"

#include <cstdio>
#include <mutex>

#include "pool_core.hpp"

namespace towpath {
namespace {

struct ProcessHook {
  std::mutex mutex;
  detail::SharedHook hook;
};

// Never destroyed: futures may be dropped by static destructors.
ProcessHook& process_hook() {
  static auto* const instance = new ProcessHook;
  return *instance;
}

void print_unread(const Error& error) {
  std::fprintf(stderr, "towpath: an error that nobody read: %s\n", error.message().c_str());
}

}  // namespace

void set_error_hook(ErrorHook hook) {
  detail::SharedHook shared = hook ? std::make_shared<ErrorHook>(std::move(hook)) : nullptr;
  const std::lock_guard lock{process_hook().mutex};
  process_hook().hook.swap(shared);
}

namespace detail {

SharedHook local_error_hook() noexcept {
  const PoolCore* const pool = PoolCore::current();
  return pool != nullptr ? pool->error_hook() : nullptr;
}

void report_error(const Error& error) noexcept { report_error(error, local_error_hook()); }

void report_error(const Error& error, SharedHook hook) noexcept {
  if (!hook) {
    const std::lock_guard lock{process_hook().mutex};
    hook = process_hook().hook;
  }
  if (!hook) return print_unread(error);
  try {
    (*hook)(error);
  } catch (...) {
    print_unread(error);
    print_unread(Error::from_exception(std::current_exception()));
  }
}

}  // namespace detail
}  // namespace towpath
