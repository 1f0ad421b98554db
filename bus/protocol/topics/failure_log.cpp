#include "protocol/topics/failure_log.hpp"

#include <fmt/core.h>

#include "protocol/topics/timing.hpp"
#include "protocol/topics/wording.hpp"

namespace towpath::protocol {

void FailureLog::add(const Run& run, const Error& why, std::string_view sequel) {
  // The messages of a batch fail together, and the first speaks for all.
  if (run.batch_size <= 1 || std::exchange(described_at_, node_.now()) != node_.now()) {
    const std::string name = name_of_message(*run.batch, run.begin);
    last_ = {run.origin->topic, run.origin->sender,
             run.batch_size > 1 ? fmt::format("a batch of {} with {}", run.batch_size, name) : name,
             run.failures, why};
  }
  if (summary_.is_set()) {
    ++untold_;
    return;
  }
  raise(fmt::format("{}; {}", last(), sequel));
  summary_.after(interval_ = first_stall);
}

std::string FailureLog::last() const {
  if (!last_) return {};
  return fmt::format("{} on {} failed at attempt {}: {}", last_->message, last_->topic,
                     last_->attempt, last_->why.message().substr(0, max_reason_bytes));
}

void FailureLog::summarize() {
  if (untold_ == 0) return;  // so the next failure is a first again
  raise(fmt::format("{} more attempt{} failed in {}; most recently, {}", untold_,
                    untold_ == 1 ? "" : "s", in_seconds(interval_), last()));
  untold_ = 0;
  summary_.after(interval_ = std::min(2 * interval_, longest_between_events));
}

void FailureLog::raise(std::string message) {
  node_.raise({.kind = Event::Kind::handler_failed,
               .peer = last_->sender,
               .topic = last_->topic,
               .cause = last_->why.code(),
               .message = std::move(message)});
}

}  // namespace towpath::protocol
