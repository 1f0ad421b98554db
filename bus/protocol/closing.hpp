#pragma once

#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "protocol/participant.hpp"
#include "protocol/session/node.hpp"

namespace towpath::protocol {

/// Takes a bus's handles and sessions through the stages of closing. Its driver waits until
/// `is_ready` or the `deadline`, calls `advance` in a step, and repeats until `is_done`.
///
/// Invariant: every participant is told of each stage once and in order, however the waits end.
class Closing {
 public:
  using Participants = std::vector<std::shared_ptr<detail::Participant>>;

  /// Destructors this close together are taken as one exit.
  static constexpr Duration one_exit = std::chrono::milliseconds{250};

  struct Terms {
    /// The thread that closes, which may be running a handler.
    std::thread::id closer;
    /// A destructor waits for running handlers however long they take, and then for `linger`.
    bool is_destructor = false;
    Duration linger = {};
    /// Of an explicit `close`.
    Time deadline = Time::max();
  };

  /// Within a step. Stops the intake of all `participants`.
  Closing(Node& node, Participants participants, const Terms& terms);

  [[nodiscard]] bool is_done() const noexcept { return stage_ == Stage::done; }
  /// Whether what the stage waits for has happened.
  [[nodiscard]] bool is_ready() const;
  [[nodiscard]] Time deadline() const noexcept { return deadline_; }
  /// `waited` says how the wait for the stage ended.
  void advance(const Status& waited);
  /// Once done: `undelivered` if messages were left, or else the first wait that failed.
  [[nodiscard]] Status outcome() const;

 private:
  /// What is being waited for.
  enum class Stage {
    handlers,       ///< Running handlers to return; only in a destructor.
    outcomes,       ///< Work that was taken in to get its outcome.
    lent_outcomes,  ///< The same for deliveries that the closer may hold itself.
    output,         ///< What was sent to be settled.
    given_up,       ///< Nothing: the step's end tells this bus's subscriptions what was given up.
    withdrawn,      ///< Nothing: the step's end sends the last reports.
    goodbyes,       ///< Peers to confirm them.
    done,
  };

  [[nodiscard]] bool is_ready(const detail::Participant& participant) const;
  void enter(Stage stage);

  Node& node_;
  const Participants participants_;
  Terms terms_;
  Stage stage_ = Stage::handlers;
  Time deadline_;
  /// The participants before this one have been ready in this stage, and are not asked again.
  mutable std::size_t first_unready_ = 0;
  std::vector<std::uint32_t> parting_;  // the epochs of sessions
  Status first_failure_;
  std::uint64_t undelivered_ = 0;
  Status why_undelivered_;  // of the last participant that had any
};

}  // namespace towpath::protocol
