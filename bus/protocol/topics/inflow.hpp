#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "protocol/session.hpp"
#include "protocol/topics/records.hpp"

namespace towpath::protocol {

class Inbox;
using detail::Run;

/// What a subscription asks of each of its publishers.
struct Terms {
  /// Bytes that it may hold of this publisher's.
  std::size_t window = 0;
  std::uint32_t workers = 1;
  std::uint32_t prefetch = 0;
  Duration pace = {};
  bool is_batching = false;
};

/// One publisher's messages to one subscription, at the subscriber: the credit given, and the
/// outcomes yet to be told. Runs keep it alive after it has closed.
class Inflow : public detail::Origin {
 public:
  /// The session's epoch, and the flow's number in it.
  using Key = std::pair<std::uint32_t, std::uint32_t>;

  Inflow(detail::Origin origin, Session& session, std::uint32_t id, Inbox& inbox)
      : Origin{std::move(origin)}, session_{&session}, key_{session.epoch(), id}, inbox_{&inbox} {}

  [[nodiscard]] static Inflow& of(const Run& run) noexcept {
    return static_cast<Inflow&>(*run.origin);
  }

  [[nodiscard]] std::uint32_t id() const noexcept { return key_.second; }
  [[nodiscard]] const Key& key() const noexcept { return key_; }
  [[nodiscard]] Inbox& inbox() const noexcept { return *inbox_; }
  /// Null once closed, when outcomes have nobody to go to.
  [[nodiscard]] Session* session() const noexcept { return session_; }
  void close() noexcept { session_ = nullptr; }

  [[nodiscard]] bool has_credit() const noexcept { return charged_ < credit_; }
  void note_received(const Slice& slice) noexcept;
  void note_handled(const Slice& slice);
  void note_returned(const Slice& slice);
  void note_failed(const Slice& slice, const Error& why);
  void note_dropped(const Slice& slice) noexcept;
  void note_recalled() noexcept { owes_recalled_ = true; }
  void note_stop() noexcept { has_finished_ = true; }

  [[nodiscard]] bool has_finished() const noexcept { return has_finished_; }
  [[nodiscard]] bool is_recalled() const noexcept { return owes_recalled_; }
  /// Whether the publisher knew of every outcome and every report when it said this.
  [[nodiscard]] bool is_current(const wire::Waiting& waiting) const noexcept {
    return waiting.settled() == settled_ && waiting.reports() == reports_;
  }
  /// Whether the publisher may run short unless it is told now.
  [[nodiscard]] bool is_report_urgent() const noexcept;
  void report(const Terms& terms);

  // The inbox's notes.
  std::optional<std::size_t> listed_at;  // for a report
  bool is_paused = false;                // work was taken back, and no worker has been free since
  bool is_pressed = false;  // the publisher has said that it waits, since its last data
  bool is_waiting = false;  // the publisher sends no more until something is settled

 private:
  struct Failure {
    wire::Range range;
    Error why;
  };
  void release(const Slice& slice) noexcept;

  Session* session_;
  Key key_;
  Inbox* inbox_;

  // Credit is cumulative, so a report that crosses data in flight takes nothing back.
  std::uint64_t credit_ = 1;
  std::uint64_t charged_ = 0;
  std::uint64_t released_ = 0;
  std::uint64_t released_when_told_ = 0;

  std::uint64_t received_ = 0;
  std::uint64_t settled_ = 0;
  std::uint64_t settled_when_told_ = 0;
  std::uint64_t reports_ = 0;
  std::vector<wire::Range> handled_;
  std::vector<wire::Range> returned_;
  std::vector<Failure> failed_;
  std::uint64_t dropped_ = 0;
  bool owes_recalled_ = false;
  bool has_finished_ = false;
};

}  // namespace towpath::protocol
