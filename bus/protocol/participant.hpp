#pragma once

#include <cstdint>
#include <thread>
#include <towpath/bus/stats.hpp>
#include <towpath/core/result.hpp>

namespace towpath::detail {

/// A handle's share in closing its bus. The bus takes all participants through each stage before
/// the next, always within a step or under the lock.
class Participant {
 public:
  virtual ~Participant() = default;

  /// Take no new work.
  virtual void stop_intake() {}
  /// Whether a handler is running, on any thread but `closer`. A destructor waits these out.
  [[nodiscard]] virtual bool is_running(std::thread::id /*closer*/) const { return false; }
  /// Whether work that was taken in has yet to get its outcome, leaving aside a handler's on
  /// `closer`.
  [[nodiscard]] virtual bool holds_work(std::thread::id /*closer*/) const { return false; }
  /// Whether `closer` may itself hold some of that work, which no wait of its would then end.
  [[nodiscard]] virtual bool has_lent_to(std::thread::id /*closer*/) const { return false; }

  /// A destructor has waited a whole linger for handlers: fail whatever they are blocked in.
  virtual void unblock() {}

  /// Accept nothing more to send.
  virtual void stop_output() {}
  [[nodiscard]] virtual bool is_flushed() const { return true; }
  /// Fail what is still outgoing; returns how many messages no flush has told of.
  virtual std::uint64_t give_up_output() { return 0; }
  /// After that has counted some: the error that says why.
  [[nodiscard]] virtual Status why_undelivered() const { return {}; }

  /// Give up all that is left, and cancel every timer. No step is due afterwards.
  virtual void withdraw() = 0;

  /// Before statistics or a goodbye: pass on whatever was held back to make a batch of.
  virtual void catch_up() {}
  /// For what the topic services do not know of.
  virtual void add_stats(Stats& /*stats*/) const {}
};

}  // namespace towpath::detail
