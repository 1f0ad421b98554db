#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <towpath/core/wait.hpp>
#include <vector>

#include "transport/loop/descriptor.hpp"

namespace towpath::transport {

/// Waits for descriptors to become readable, at a cost that does not grow with the idle ones.
/// Others may add and remove while one thread waits.
class Poller {
 public:
  enum class Trigger {
    level,
    edge,
    /// By level. Of several pollers with the descriptor, Linux goes in the order of adding, and
    /// stops after the first that has a thread waiting.
    first_waiter,
  };

  Poller();

  void add(int descriptor, std::uint64_t token, Trigger trigger = Trigger::level);
  void remove(int descriptor) noexcept;
  /// Replaces `tokens` with all that are readable. It ends up to a millisecond before `deadline`,
  /// and at a signal.
  void wait(Time deadline, std::vector<std::uint64_t>& tokens);

 private:
  Descriptor epoll_;
  std::vector<epoll_event> events_ = std::vector<epoll_event>(16);
};

/// A descriptor with an edge at a time that any thread can move, without waking the one that waits.
class Alarm {
 public:
  Alarm();

  [[nodiscard]] int descriptor() const { return timer_.get(); }
  /// `Time::max()` is never. One thread at a time. It may also ring at a time that was set before.
  void set(Time time) noexcept;

 private:
  Descriptor timer_;
  Time time_ = Time::max();
};

/// A descriptor with an edge for each `raise`, from any thread.
class Flag {
 public:
  Flag();

  [[nodiscard]] int descriptor() const { return event_.get(); }
  void raise() const noexcept;

 private:
  Descriptor event_;
};

}  // namespace towpath::transport
