#include "protocol/topics/outflow.hpp"

#include <limits>

namespace towpath::protocol {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr std::size_t unpaced = std::numeric_limits<std::uint32_t>::max();
/// A member holds this much work beyond a round trip's, so that it never waits for more.
constexpr Duration work_ahead = milliseconds{10};
/// A member that has held a message for this long is slower than its pace promised.
constexpr Duration patience = 3 * work_ahead;

}  // namespace

Outflow::Outflow(Session& session, std::uint32_t id, std::uint32_t subscription, wire::Mode mode)
    : session_{session},
      id_{id},
      subscription_{subscription},
      mode_{mode},
      lane_{session.new_lane()} {}

std::size_t Outflow::room(bool is_paced) const noexcept {
  if (is_leaving_ || is_recalling_ || holds_suspect_) return 0;
  if (mode_ != wire::Mode::reliable) return unpaced;  // it makes room by dropping
  if (charged_ >= credit_) return 0;
  if (!is_paced) return unpaced;
  if (workers_ == 0) return 0;

  std::uint64_t allowed = prefetch_;
  if (allowed == 0) {
    const auto ahead = pace_ > Duration{} ? (work_ahead + session_.round_trip()) / pace_ : 0;
    allowed = workers_ * (1 + static_cast<std::uint64_t>(ahead));
  }
  return allowed > in_flight_ ? std::min<std::size_t>(allowed - in_flight_, unpaced) : 0;
}

std::pair<double, Time> Outflow::load() const noexcept {
  return {static_cast<double>(in_flight_) / static_cast<double>(workers_), sent_at_};
}

std::size_t Outflow::worth_a_trip() const noexcept {
  return pace_ > Duration{} ? static_cast<std::size_t>(microseconds{500} / pace_) : 0;
}

void Outflow::send(Parcel parcel, Time now) {
  session_.send(lane_, data_message(id_, parcel));
  in_flight_ += parcel.count();
  charged_ += parcel.bytes() + batch_overhead;
  holds_suspect_ = parcel.is_suspect();
  sent_at_ = now;
  has_sent_since_recall_ = true;
  was_told_waiting_ = false;
  if (mode_ != wire::Mode::reliable) return;
  const std::uint64_t end = parcel.first() + parcel.count();
  sent_.emplace_hint(sent_.end(), end, Sent{std::move(parcel), now});
}

void Outflow::accept_terms(const wire::Settle& settle) {
  credit_ = std::max(credit_, settle.credit());
  workers_ = settle.workers();
  prefetch_ = settle.prefetch();
  pace_ = std::chrono::nanoseconds{std::min<std::uint64_t>(settle.pace_ns(), 1ULL << 60)};
  ++reports_;
  // One that gathers batches must hear it anew, as this report may not have been enough.
  if (settle.batching()) was_told_waiting_ = false;
  is_recalling_ = is_recalling_ && !settle.recalled();
  has_stopped_ = has_stopped_ || (was_sent_stop_ && settle.stopped());
}

Status Outflow::settle(std::uint64_t first, std::uint64_t count, std::vector<Parcel>& settled) {
  const auto unknown = [] { return violation("it settled a message that it does not hold"); };
  const auto strike = [&](std::uint64_t struck) {
    in_flight_ -= struck;
    settled_ += struck;
    holds_suspect_ = holds_suspect_ && in_flight_ > 0;
  };
  if (count > in_flight_) return unknown();
  if (mode_ != wire::Mode::reliable) {
    strike(count);
    return {};
  }
  while (count > 0) {
    const auto entry = sent_.upper_bound(first);
    if (entry == sent_.end() || entry->second.first() > first) return unknown();
    Sent& sent = entry->second;
    if (sent.first() < first) {
      sent_.emplace_hint(entry, first, split_front(sent, first - sent.first()));
    }
    const std::uint32_t struck = settled.emplace_back(split_front(sent, count)).count();
    if (sent.count() == 0) sent_.erase(entry);
    strike(struck);
    first += struck;
    count -= struck;
  }
  return {};
}

std::vector<Parcel> Outflow::settle_all() {
  std::vector<Parcel> parcels;
  parcels.reserve(sent_.size());
  for (auto& [end, sent] : sent_) parcels.push_back(std::move(sent));
  sent_.clear();
  in_flight_ = 0;
  return parcels;
}

Time Outflow::recall_due() const noexcept {
  if (sent_.empty() || !has_sent_since_recall_ || is_recalling_ || is_leaving_) return Time::max();
  return std::max(sent_.begin()->second.at, recalled_at_) + patience + session_.round_trip();
}

// In the lane, and with nothing sent until the answer: so what comes back has no later message of
// its key left behind.
void Outflow::recall(Time now) {
  session_.send_op(lane_, [&](auto& builder) { return wire::CreateRecall(builder, id_); });
  is_recalling_ = true;
  has_sent_since_recall_ = false;
  recalled_at_ = now;
}

void Outflow::say_waiting() {
  if (in_flight_ == 0 || std::exchange(was_told_waiting_, true)) return;
  session_.send_op(
      lane_, [&](auto& builder) { return wire::CreateWaiting(builder, id_, settled_, reports_); });
}

void Outflow::say_dropped(std::uint64_t count) {
  session_.send_op(lane_, [&](auto& builder) { return wire::CreateDropped(builder, id_, count); });
}

void Outflow::send_stop(std::uint64_t sequence) {
  if (!std::exchange(was_sent_stop_, true)) session_.send(lane_, stop_message(id_, sequence));
}

bool Outflow::awaits_stop() const noexcept {
  return mode_ == wire::Mode::reliable && !is_leaving_ && !has_stopped_;
}

void Outflow::say_close() {
  session_.send_op(lane_, [&](auto& builder) { return wire::CreateClose(builder, id_); });
}

}  // namespace towpath::protocol
