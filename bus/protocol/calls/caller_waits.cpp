// How a client explains a call that waits: in its error when time runs out, and by an event before.
#include <fmt/format.h>

#include <algorithm>

#include "protocol/calls/callers.hpp"

namespace towpath::protocol {
namespace {

constexpr Duration longest_call_patience = std::chrono::hours{1};

std::string time_in_words(Duration span) {
  using std::chrono::milliseconds;
  if (span < std::chrono::seconds{10}) return fmt::format("{} ms", span / milliseconds{1});
  return fmt::format("{} s", span / std::chrono::seconds{1});
}

}  // namespace

std::string Caller::describe_absence(std::string_view when) const {
  std::string advice = "check the name, and that a server is running and linked to this bus";
  if (const std::vector<std::string>& near = service_.near_misses(method_); !near.empty()) {
    advice = fmt::format("did you mean {}?", fmt::join(near, " or "));
  } else if (service_.node().open_peers() == 0) {
    advice = "this bus has no peers, so start a server and check the address";
  }
  return fmt::format("no server offered the method {} {}; {}", method_, when, advice);
}

std::string Caller::describe_wait(const Outcall& call, std::string_view when) const {
  std::string wait;
  if (call.stage_ == Outcall::Stage::sent) {
    const Offer& offer = *call.offer;
    wait = fmt::format("{} did not {} the call of {} {}; it was sent {} ago, ", offer.server,
                       call.pipe ? "finish" : "answer", method_, when,
                       time_in_words(service_.node().now() - call.sent_at_));
    if (offer.session->links().empty()) {
      wait += "and the connection is down";
    } else if (const std::size_t unsent = offer.session->bytes_in(offer.lane); unsent > 0) {
      wait += fmt::format("and {} bytes of requests still wait for the link", unsent);
    } else {
      wait += fmt::format(
          "as one of {} from this bus for {} workers; check its handler, or add "
          "workers or servers",
          offer.ours, offer.workers);
    }
  } else if (servers_.empty()) {
    wait = describe_absence(when);
  } else if (call.stage_ == Outcall::Stage::resting) {
    wait = fmt::format("the call of {} was not tried again {}", method_, when);
  } else {
    const Offer& offer = *servers_.front();
    wait = fmt::format("the call of {} could not be sent {}: the connection to {} is {}", method_,
                       when, offer.server, offer.session->links().empty() ? "down" : "full");
  }
  if (last_failure_) wait += fmt::format(" (the last failure: {:.200})", last_failure_->message());
  return wait;
}

Error Caller::expiry(const Outcall& call) const {
  return {Errc::timed_out, describe_wait(call, "before the deadline")};
}

void Caller::note_progress() {
  progress_at_ = service_.node().now();
  if (!progress_check_.is_set()) progress_check_.after(patience_);
}

void Caller::check_progress() {
  if (open_calls_ == 0) return;
  const Time now = service_.node().now();
  if (now - progress_at_ < patience_) return progress_check_.at(progress_at_ + patience_);

  // A stream may stay open for as long as it likes.
  const auto sent = service_.sent().select(
      [&](const Outcall& call) { return call.caller_ == this && !call.pipe; });
  const Outcall* oldest = waiting_.empty() ? nullptr : waiting_.front().get();
  if (!sent.empty()) {
    oldest = std::ranges::min(sent, {}, [](const auto& call) { return call->id_; }).get();
  }
  if (oldest == nullptr) return note_progress();

  const Duration idle = now - progress_at_;
  const std::size_t count = waiting_.size() + sent.size();
  service_.node().raise(
      {.kind = Event::Kind::stalled,
       .peer = sent.empty() ? "" : oldest->offer->server,
       .topic = method_,
       .cause = Errc::timed_out,
       .message = fmt::format("{} {}: {}", count, count == 1 ? "call waits" : "calls wait",
                              describe_wait(*oldest, "in " + time_in_words(idle)))});
  patience_ = std::min(2 * patience_, longest_call_patience);
  progress_check_.after(patience_);
}

}  // namespace towpath::protocol
