#include "protocol/topics/send_flow.hpp"

#include <fmt/core.h>

#include <limits>

namespace towpath::protocol {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr std::size_t unpaced = std::numeric_limits<std::uint32_t>::max();
/// A member holds this much work beyond a round trip's, so that it never waits for more.
constexpr Duration work_ahead = milliseconds{10};
/// A member that has held a message for this long is slower than its pace promised.
constexpr Duration longest_patience = 3 * work_ahead;

}  // namespace

SendFlow::SendFlow(Session& session, std::uint32_t id, std::uint32_t subscription, wire::Mode mode)
    : session_{session},
      id_{id},
      subscription_{subscription},
      mode_{mode},
      lane_{session.new_lane()} {}

std::string SendFlow::name() const { return fmt::format("{}/{}", peer().name, own_number_); }

std::size_t SendFlow::room(bool is_paced) const noexcept {
  if (is_leaving_ || is_recalling_) return 0;
  if (mode_ != wire::Mode::reliable) return unpaced;  // it makes room by dropping
  if (charged_ >= credit_) return 0;
  if (!is_paced) return unpaced;
  if (workers_ == 0) return 0;

  std::uint64_t allowed = prefetch_;
  if (allowed == 0) {
    const auto ahead = pace_ > Duration{} ? (work_ahead + round_trip()) / pace_ : 0;
    allowed = workers_ * (1 + static_cast<std::uint64_t>(ahead));
  }
  return allowed > busy() ? std::min<std::size_t>(allowed - busy(), unpaced) : 0;
}

std::pair<double, Time> SendFlow::load() const noexcept {
  return {static_cast<double>(busy()) / static_cast<double>(workers_), sent_at_};
}

std::size_t SendFlow::worth_a_trip() const noexcept {
  return pace_ > Duration{} ? static_cast<std::size_t>(microseconds{500} / pace_) : 0;
}

void SendFlow::send(const Log::Entry& entry, Parcel parcel, DataHead head, Time now) {
  head.flow = id_;
  head.reports = reports_;
  if (has_delivery_feature()) head.written = now;
  Packed packed = parcel.has_gaps()
                      ? data_message_with_gaps(
                            head, *entry.batch, entry.indexes(parcel),
                            std::exchange(next_gap_number_, next_gap_number_ + parcel.count()))
                      : data_message(head, entry.slice(parcel));
  session_.send(lane_, std::move(packed.message));
  in_flight_ += parcel.count();
  charged_ += packed.record_bytes + batch_overhead;
  sent_at_ = now;
  has_sent_since_recall_ = true;
  was_told_waiting_ = false;
  if (mode_ != wire::Mode::reliable) return;
  const std::uint64_t end = parcel.has_gaps() ? next_gap_number_ : parcel.back() + 1;
  sent_.emplace_hint(sent_.end(), end, Sent{std::move(parcel), now});
}

void SendFlow::adopt(const Parcel& parcel, Time now) {
  in_flight_ += parcel.count();
  sent_.emplace_hint(sent_.end(), parcel.back() + 1, Sent{parcel, now});
}

void SendFlow::accept_terms(const wire::Settle& settle) {
  credit_ = std::max(credit_, settle.credit());
  workers_ = settle.workers();
  prefetch_ = settle.prefetch();
  pace_ = std::chrono::nanoseconds{std::min<std::uint64_t>(settle.pace_ns(), 1ULL << 60)};
  trip_beyond_ = std::min<Duration>(microseconds{settle.round_trip_us()}, std::chrono::seconds{1});
  set_aside_ = settle.set_aside();
  is_sick_ = settle.sick();
  limits_attempts_ = settle.attempts() != 0;
  ++reports_;
  // One that gathers batches must hear it anew, as this report may not have been enough.
  if (settle.batching()) was_told_waiting_ = false;
  is_recalling_ = is_recalling_ && !settle.recalled();
  has_stopped_ = has_stopped_ || (was_sent_stop_ && settle.stopped());
}

std::uint64_t SendFlow::settle(std::uint64_t first, std::uint64_t count,
                               std::vector<Parcel>& settled) {
  const std::uint64_t end = first + std::min(count, ~first);
  std::uint64_t found = 0;
  for (auto entry = sent_.upper_bound(first); entry != sent_.end();) {
    Sent& sent = entry->second;
    std::uint64_t from = entry->first - sent.parcel.count();
    if (from >= end) break;
    if (from < first) {
      Parcel before = sent.parcel.split_front(first - std::exchange(from, first));
      before.shrink();
      sent_.emplace_hint(entry, first, Sent{std::move(before), sent.at});
    }
    found += settled.emplace_back(sent.parcel.split_front(end - from)).count();
    if (sent.parcel.count() > 0) {
      sent.parcel.shrink();
      break;
    }
    entry = sent_.erase(entry);
  }
  in_flight_ -= found;
  settled_ += found;
  return found;
}

Status SendFlow::settle_count(std::uint64_t count) {
  if (count > in_flight_) return violation("it settled a message that it does not hold");
  in_flight_ -= count;
  settled_ += count;
  return {};
}

std::vector<Parcel> SendFlow::settle_all() {
  std::vector<Parcel> parcels;
  parcels.reserve(sent_.size());
  for (auto& [end, sent] : sent_) parcels.push_back(std::move(sent.parcel));
  sent_.clear();
  in_flight_ = 0;
  return parcels;
}

std::uint64_t SendFlow::sequence_of(std::uint64_t number) const noexcept {
  const auto entry = sent_.upper_bound(number);
  if (entry == sent_.end()) return 0;
  const Parcel& parcel = entry->second.parcel;
  const std::uint64_t from = entry->first - parcel.count();
  return number >= from ? parcel[number - from] : 0;
}

bool SendFlow::holds(std::uint64_t sequence) const noexcept {
  return std::ranges::any_of(
      sent_, [&](const auto& entry) { return entry.second.parcel.contains(sequence); });
}

Time SendFlow::recall_due() const noexcept {
  if (busy() == 0 || !has_sent_since_recall_ || is_recalling_ || is_leaving_) return Time::max();
  // What it has set aside is old without being slow, and then only the newest tells.
  const Time since = set_aside_ > 0 ? sent_at_ : sent_.begin()->second.at;
  return std::max(since, recalled_at_) + longest_patience + round_trip();
}

// In the lane, and with nothing sent until the answer: so what comes back has no later message of
// its key left behind.
void SendFlow::recall(Time now, bool stuck) {
  session_.send_op(lane_, [&](auto& builder) { return wire::CreateRecall(builder, id_, stuck); });
  is_recalling_ = true;
  has_sent_since_recall_ = false;
  recalled_at_ = now;
}

void SendFlow::say_waiting() {
  if (in_flight_ == 0 || std::exchange(was_told_waiting_, true)) return;
  session_.send_op(
      lane_, [&](auto& builder) { return wire::CreateWaiting(builder, id_, settled_, reports_); });
}

void SendFlow::say_dropped(std::uint64_t count, bool has_expired) {
  session_.send_op(
      lane_, [&](auto& builder) { return wire::CreateDropped(builder, id_, count, has_expired); });
}

void SendFlow::say_trial(bool is_over) {
  session_.send_op(lane_, [&](auto& builder) { return wire::CreateTrial(builder, id_, is_over); });
}

void SendFlow::send_stop(std::uint64_t sequence, const Sources& sources) {
  if (std::exchange(was_sent_stop_, true)) return;
  const bool knows_sources = (peer().features & feature_relay) != 0;
  session_.send(lane_,
                knows_sources ? stop_message(id_, sequence, sources) : stop_message(id_, sequence));
}

bool SendFlow::awaits_stop() const noexcept {
  return mode_ == wire::Mode::reliable && !is_leaving_ && !has_stopped_;
}

void SendFlow::say_close(std::uint64_t missed) {
  session_.send_op(lane_, [&](auto& builder) { return wire::CreateClose(builder, id_, missed); });
}

}  // namespace towpath::protocol
