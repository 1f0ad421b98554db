#include "protocol/closing.hpp"

#include <fmt/core.h>

#include <cassert>

#include "protocol/topics/wording.hpp"

namespace towpath::protocol {

Closing::Closing(Node& node, Participants participants, const Terms& terms)
    : node_{node}, participants_{std::move(participants)}, terms_{terms} {
  for (const auto& one : participants_) one->stop_intake();
  enter(terms_.is_destructor ? Stage::handlers : Stage::outcomes);
}

bool Closing::is_ready(const detail::Participant& participant) const {
  const std::thread::id closer = terms_.closer;
  switch (stage_) {
    case Stage::handlers:
      return !participant.is_running(closer);
    case Stage::outcomes:
      return !participant.holds_work(closer) ||
             (participant.has_lent_to(closer) && !participant.is_running(closer));
    case Stage::lent_outcomes:
      return !participant.holds_work(closer);
    case Stage::output:
      return participant.is_flushed();
    default:
      return true;
  }
}

bool Closing::is_ready() const {
  if (stage_ == Stage::goodbyes) return !node_.has_any(parting_);
  while (first_unready_ < participants_.size() && is_ready(*participants_[first_unready_])) {
    ++first_unready_;
  }
  return first_unready_ == participants_.size();
}

void Closing::advance(const Status& waited) {
  assert(!is_done());
  if (stage_ == Stage::handlers && !waited) {
    // Handlers get as long as they take; but one that is stuck in a send would take for ever.
    for (const auto& one : participants_) one->unblock();
    return enter(Stage::handlers);
  }
  if (first_failure_) first_failure_ = waited;
  switch (stage_) {
    case Stage::handlers:
      terms_.deadline = detail::later(node_.now(), terms_.linger);
      return enter(Stage::outcomes);
    case Stage::outcomes:
      if (waited) return enter(Stage::lent_outcomes);
      [[fallthrough]];
    case Stage::lent_outcomes:
      for (const auto& one : participants_) one->stop_output();
      return enter(Stage::output);
    case Stage::output:
      for (const auto& one : participants_) {
        const std::uint64_t count = one->give_up_output();
        undelivered_ += count;
        if (count > 0) why_undelivered_ = one->why_undelivered();
      }
      return enter(Stage::given_up);
    case Stage::given_up:
      for (const auto& one : participants_) one->withdraw();
      return enter(Stage::withdrawn);
    case Stage::withdrawn:
      parting_ = node_.part_from_all();
      return enter(Stage::goodbyes);
    default:
      return enter(Stage::done);
  }
}

void Closing::enter(Stage stage) {
  stage_ = stage;
  first_unready_ = 0;
  deadline_ = terms_.deadline;
  if (stage == Stage::handlers) {
    deadline_ = detail::later(node_.now(), std::max(terms_.linger, one_exit));
  } else if (stage == Stage::lent_outcomes) {
    // The closer has either passed its deliveries on or still has them, and we cannot tell which.
    deadline_ = std::min(deadline_, detail::later(node_.now(), terms_.linger));
  }
}

Status Closing::outcome() const {
  if (undelivered_ == 0) return first_failure_;
  return Error{
      Errc::undelivered,
      fmt::format("the bus closed with {} undelivered{}", messages(undelivered_),
                  why_undelivered_ ? "" : ", among them: " + why_undelivered_.error().message()),
      {{"count", std::to_string(undelivered_)}}};
}

}  // namespace towpath::protocol
