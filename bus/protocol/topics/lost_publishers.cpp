#include "protocol/topics/lost_publishers.hpp"

#include <algorithm>

#include "protocol/topics/timing.hpp"

namespace towpath::protocol {
namespace {

/// Past the first number those that can no longer resume are forgotten, and past the second any.
constexpr std::size_t most_kept = 1024;
constexpr std::size_t most_kept_ever = max_handles;
/// The largest Stops of two stores.
constexpr std::size_t most_finished_sources = 2 * max_sources;

}  // namespace

void LostPublishers::add(std::shared_ptr<ReceiveFlow> flow, Error why, Time now,
                         Time awaited_until) {
  const std::uint64_t publisher = flow->publisher;
  static_cast<void>(take(publisher));
  holding_.insert(flow.get());
  losses_.emplace(publisher, Loss{std::move(flow), std::move(why), now, awaited_until});
  awaited_.insert(awaited_until);
  order_.emplace_back(now, publisher);

  for (; order_.size() > most_kept; order_.pop_front()) {
    const auto [at, oldest] = order_.front();
    const auto loss = losses_.find(oldest);
    if (loss == losses_.end() || loss->second.at != at) continue;
    if (now - at < 2 * longest_silence && order_.size() <= most_kept_ever) break;
    add_for_good(loss->second.why);
    static_cast<void>(take(oldest));
  }
}

std::shared_ptr<ReceiveFlow> LostPublishers::take(std::uint64_t publisher) {
  auto loss = losses_.extract(publisher);
  if (!loss) {
    auto closed = closed_stores_.extract(publisher);
    return closed ? std::move(closed.mapped()) : nullptr;
  }
  awaited_.erase(awaited_.find(loss.mapped().awaited_until));
  holding_.erase(loss.mapped().flow.get());
  return std::move(loss.mapped().flow);
}

void LostPublishers::add_closed_store(std::shared_ptr<ReceiveFlow> flow) {
  if (closed_stores_.size() >= most_kept) closed_stores_.erase(closed_stores_.begin());
  const std::uint64_t publisher = flow->publisher;
  closed_stores_[publisher] = std::move(flow);
}

void LostPublishers::add_for_good(Error why) {
  if (!for_good_) for_good_ = std::move(why);
}

void LostPublishers::add_source(const Source& source, Error why) {
  const auto finished = finished_lives_.find(source.publisher);
  if (finished != finished_lives_.end() && finished->second >= source.life) return;
  if (sources_.size() >= most_kept) return add_for_good(std::move(why));
  sources_.emplace(source, std::move(why));
}

void LostPublishers::finish_source(const Source& source) {
  sources_.erase(sources_.lower_bound({source.publisher, 0}), sources_.upper_bound(source));
  if (finished_lives_.size() >= most_finished_sources) finished_lives_.clear();
  std::uint64_t& life = finished_lives_[source.publisher];
  life = std::max(life, source.life);
}

Time LostPublishers::awaited_until() const noexcept {
  return awaited_.empty() ? Time::min() : *awaited_.rbegin();
}

std::size_t LostPublishers::count_holding() const noexcept {
  std::erase_if(holding_, [](const ReceiveFlow* flow) { return flow->unsettled() == 0; });
  return holding_.size();
}

Status LostPublishers::outcome() const {
  if (for_good_) return *for_good_;
  if (!sources_.empty()) return sources_.begin()->second;
  return losses_.empty() ? Status{} : Status{losses_.begin()->second.why};
}

}  // namespace towpath::protocol
