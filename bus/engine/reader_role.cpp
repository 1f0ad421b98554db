#include "engine/reader_role.hpp"

#include "engine/engine.hpp"

namespace towpath::detail {

void ReaderRole::close() {
  reserve(1);
  // A signal handler that calls `exit` gets here from within the watch, which it never returns to.
  if (watcher_ == std::this_thread::get_id()) return;
  const std::lock_guard emptied{taken_};
}

void ReaderRole::reserve(int change) noexcept {
  if (reservations_.fetch_add(change) == 0) interrupt();
}

bool ReaderRole::acquire(Time deadline) noexcept {
  std::shared_ptr<Engine> engine = engine_.lock();
  if (!engine || engine->is_inherited()) return false;
  engine->send_held_batches();
  if (is_reserved()) return false;
  if (deadline != Time::max() && deadline <= Clock::now() + std::chrono::milliseconds{1}) {
    return false;  // the poller counts in whole milliseconds
  }
  std::unique_lock taken{taken_, std::try_to_lock};
  if (!taken || is_reserved()) return false;
  host_ = std::move(engine);
  taken.release();
  return true;
}

void ReaderRole::watch(Time deadline) noexcept {
  watcher_ = std::this_thread::get_id();
  reader_poller_->wait(deadline);
  watcher_ = std::thread::id{};
}

void ReaderRole::release() noexcept {
  const std::shared_ptr<Engine> engine = std::move(host_);
  engine->read_as_reader(std::unique_lock{taken_, std::adopt_lock});
}

}  // namespace towpath::detail
