#include "interop/zeromq/port.hpp"

#include <fmt/core.h>

#include <bit>
#include <cstdio>
#include <limits>

#include "runtime/thread.hpp"

namespace towpath::detail {

std::shared_ptr<PlainPort> PlainPort::open(zeromq::Endpoints endpoints,
                                           transport::PlainSettings settings, OnError on_error) {
  if (endpoints.listen.empty() && endpoints.connect.empty()) {
    throw Exception{Errc::invalid_argument, "a plain socket needs an address in listen or connect"};
  }
  if (settings.budget_bytes == 0) {
    throw Exception{Errc::invalid_argument, "budget_bytes must be at least 1"};
  }
  // libzmq counts a message's bytes in an int.
  settings.max_part_bytes =
      std::min<std::size_t>(settings.max_part_bytes, std::numeric_limits<int>::max());
  settings.listen = std::move(endpoints.listen);
  settings.connect = std::move(endpoints.connect);
  settings.server_key = std::move(endpoints.server_key);
  settings.security = std::move(endpoints.security);
  auto port = std::make_shared<PlainPort>(std::move(settings), std::move(on_error));
  const std::lock_guard lock{port->mutex_};
  port->thread_ = start_thread("towpath-zeromq", [port] { port->run(); });
  return port;
}

PlainPort::PlainPort(transport::PlainSettings settings, OnError on_error)
    : socket_{std::move(settings)},
      on_error_{std::move(on_error)},
      generation_{fork_generation()} {}

bool PlainPort::is_inherited() const { return generation_ != fork_generation(); }

void PlainPort::run() {
  while (!is_stopping_) {
    const std::vector<Error> troubles = socket_.poll();
    changed_->notify_all();
    for (const Error& trouble : troubles) {
      if (!is_stopping_) report(trouble);
    }
  }
}

void PlainPort::report(const Error& error) noexcept {
  try {
    if (on_error_) return on_error_(error);
    std::unique_lock lock{mutex_};
    const std::uint64_t count = ++reported_[error.code()];
    lock.unlock();
    if (!std::has_single_bit(count)) return;
    fmt::print(stderr, "towpath: {}{}\n", error.message(),
               count == 1 ? "" : fmt::format(" ({} such errors so far)", count));
  } catch (...) {
    report_error(Error::from_exception(std::current_exception()));
  }
}

bool PlainPort::close(std::chrono::milliseconds linger) {
  if (is_stopping_.exchange(true)) return true;
  std::unique_lock lock{mutex_};
  std::thread thread = std::move(thread_);
  lock.unlock();
  socket_.wake();
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else {
    thread.join();
  }
  const bool was_read = socket_.close(linger);
  is_closed_ = true;
  changed_->notify_all();
  return was_read;
}

}  // namespace towpath::detail
