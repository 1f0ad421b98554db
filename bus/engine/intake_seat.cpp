#include "engine/intake_seat.hpp"

#include "engine/engine.hpp"

namespace towpath::detail {

void IntakeSeat::close() {
  reserve(1);
  // A signal handler that calls `exit` gets here from within the watch, which it never returns to.
  if (watcher_ == std::this_thread::get_id()) return;
  const std::lock_guard emptied{taken_};
}

void IntakeSeat::reserve(int change) noexcept {
  if (reservations_.fetch_add(change) == 0) interrupt();
}

bool IntakeSeat::sit(Time deadline) noexcept {
  std::shared_ptr<Engine> engine = engine_.lock();
  if (!engine || engine->is_inherited() || is_reserved()) return false;
  engine->end_gathering();
  if (deadline != Time::max() && deadline <= Clock::now() + std::chrono::milliseconds{1}) {
    return false;  // finer than a lookout can wait
  }
  std::unique_lock taken{taken_, std::try_to_lock};
  if (!taken || is_reserved()) return false;
  host_ = std::move(engine);
  taken.release();
  return true;
}

void IntakeSeat::watch(Time deadline) noexcept {
  watcher_ = std::this_thread::get_id();
  lookout_->wait(deadline);
  watcher_ = std::thread::id{};
}

void IntakeSeat::rise() noexcept {
  const std::shared_ptr<Engine> engine = std::move(host_);
  engine->read_from_lookout(std::unique_lock{taken_, std::adopt_lock});
}

}  // namespace towpath::detail
