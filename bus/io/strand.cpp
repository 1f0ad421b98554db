#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <towpath/io/detail/strand.hpp>
#include <towpath/runtime/thread_pool.hpp>
#include <vector>

#include "watcher.hpp"

namespace towpath::detail {

Strand::Strand(int descriptor, Direction direction) : direction_{direction} {
  // Whatever can be refused is refused here, to the caller, and under the caller's number.
  if (direction == Direction::read) {
    input_device(descriptor);
  } else {
    output_device(descriptor);
  }
  Watcher::instance();
  descriptor_ = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
  if (descriptor_ < 0) {
    throw Exception{Errc::io_error, fmt::format("cannot duplicate file descriptor {}: {}",
                                                descriptor, std::system_category().message(errno))};
  }
}

Strand::~Strand() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

Job Strand::canceller(const Handle& operation) {
  return [weak_strand = weak_from_this(), weak_operation = std::weak_ptr{operation}] {
    const auto strand = weak_strand.lock();
    const auto cancelled = weak_operation.lock();
    if (strand && cancelled) strand->end(*cancelled, Errc::cancelled, true);
  };
}

void Strand::enqueue(Handle operation, const Wait& wait) {
  if (wait.stop_token().stop_possible() || wait.deadline() != Time::max()) {
    operation->timer_ = sleep_async(wait);
    on_ready(operation->timer_, [weak_strand = weak_from_this(),
                                 weak_operation = std::weak_ptr{operation}](const Status& slept) {
      const auto strand = weak_strand.lock();
      const auto late = weak_operation.lock();
      if (strand && late) strand->end(*late, slept ? Errc::timed_out : slept.code(), false);
    });
  }
  {
    const std::lock_guard lock{mutex_};
    has_ended_ = has_ended_ || operation->ended_ != Errc::ok;
    queue_.push_back(std::move(operation));
    if (state_ == State::running || (state_ == State::parked && !has_ended_)) return;
    state_ = State::running;
  }
  post();
}

void Strand::end(StreamOperation& operation, Errc why, bool withdraw) {
  {
    const std::lock_guard lock{mutex_};
    if (operation.ended_ == Errc::ok) operation.ended_ = why;
    operation.is_withdrawn_ = operation.is_withdrawn_ || withdraw;
    has_ended_ = true;
  }
  wake();
}

void Strand::close() noexcept {
  {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
  }
  wake();
}

void Strand::retry() noexcept {
  {
    const std::lock_guard lock{mutex_};
    must_retry_ = true;
  }
  wake();
}

void Strand::wake() noexcept {
  {
    const std::lock_guard lock{mutex_};
    if (state_ != State::parked) return;
    state_ = State::running;
  }
  post();
}

void Strand::post() {
  post_unbounded(io_pool(), [self = shared_from_this()] { self->run(); }).or_throw();
}

void Strand::run() {
  if (descriptor_ >= 0) Watcher::instance().forget(shared_from_this());
  while (step()) {
  }
}

// Returns whether there is more to do now.
bool Strand::step() {
  std::unique_lock lock{mutex_};
  if (queue_.empty()) {
    state_ = State::idle;
    return false;
  }
  const Handle first = queue_.front();
  const Errc refusal = first->is_withdrawn_ ? first->ended_ : is_closed_ ? Errc::closed : Errc::ok;
  lock.unlock();

  bool is_done = true;
  try {
    if (refusal == Errc::ok) {
      is_done = first->attempt();
    } else {
      first->fail(refusal);
    }
  } catch (...) {
    first->fail(Error::from_exception(std::current_exception()));
  }
  if (is_done) first->timer_.cancel();

  lock.lock();
  if (is_done) queue_.pop_front();
  if (is_done || is_closed_ || std::exchange(must_retry_, false) ||
      (has_ended_ && fail_ended(lock))) {
    if (lock) lock.unlock();  // before `first` goes, and a user's value with it
    return true;
  }
  // Under the lock, so that a wake comes after the watch and the next run can forget it.
  state_ = State::parked;
  Watcher::instance().watch(shared_from_this());
  return false;
}

// Only when the stream is not ready: until then, one whose time is up may yet succeed at once.
// Unlocks if it returns true.
bool Strand::fail_ended(std::unique_lock<std::mutex>& lock) {
  has_ended_ = false;
  std::vector<std::pair<Handle, Errc>> ended;
  std::erase_if(queue_, [&](const Handle& operation) {
    if (operation->ended_ != Errc::ok) ended.emplace_back(operation, operation->ended_);
    return operation->ended_ != Errc::ok;
  });
  if (ended.empty()) return false;
  lock.unlock();
  for (const auto& [operation, why] : ended) {
    operation->fail(why);
    operation->timer_.cancel();
  }
  return true;
}

}  // namespace towpath::detail
