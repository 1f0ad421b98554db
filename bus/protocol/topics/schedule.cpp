#include "protocol/topics/schedule.hpp"

#include <algorithm>
#include <functional>

namespace towpath::protocol {
namespace {

/// A quick handler that has had a key for this long has met a slow message.
constexpr Duration slow_hold = std::chrono::milliseconds{2};
constexpr std::size_t smallest_sweep = 16;
constexpr std::size_t most_loose_runs = 4096;
/// However small the budget, lines may take this much.
constexpr std::size_t least_overhead_limit = std::size_t{1} << 20;

/// How many messages from the start of `run` are `alike(key)`.
template <typename Alike>
std::uint32_t leading(const Run& run, Alike alike) {
  std::uint32_t index = run.begin;
  while (index < run.end && alike(run.batch->keys[index])) ++index;
  return index - run.begin;
}

}  // namespace

Schedule::Schedule(std::size_t budget, Function<void(ReceiveFlow&)> on_aside)
    : budget_{budget}, on_aside_{std::move(on_aside)} {}

void Schedule::set_parallel(bool is_parallel) {
  if (std::exchange(is_parallel_, is_parallel) == is_parallel || is_parallel) return;
  std::vector<Run> runs = take_if([](const Run&) { return true; });
  std::ranges::sort(runs, {}, arrival_order);
  for (Run& run : runs) queue_.put(std::move(run));
}

void Schedule::add(Run run) {
  bytes_since_packing_ += run.bytes();
  queue_.put(std::move(run));
  if (bytes_since_packing_ > budget_ / 4) pack_lines();
}

std::size_t Schedule::overhead() const noexcept {
  return aside_runs_ * (sizeof(Run) + sizeof(Key)) + packed_runs_ * 2 * sizeof(Batch);
}

// Taking

bool Schedule::has_ready_line(Time now) const noexcept {
  return !ready_.empty() || (!waits_.empty() && waits_.begin()->first <= now);
}

bool Schedule::may_offer(bool is_quick, Time now) const noexcept {
  if (has_ready_line(now)) return true;
  if (queue_.is_empty()) return false;
  if (!is_parallel_ || queue_.front().batch->keys.empty()) return true;
  return !(is_quick && sweep_ && now < sweeper_.now + slow_hold);
}

Time Schedule::next_change() const noexcept {
  const Time swept = sweep_ && !queue_.is_empty() ? sweeper_.now + slow_hold : Time::max();
  return std::min({blocked_until_, swept, waits_.empty() ? Time::max() : waits_.begin()->first});
}

std::optional<Run> Schedule::take(const Ask& ask) {
  if (!is_parallel_) return queue_.is_empty() ? std::nullopt : std::optional{queue_.take(ask.most)};
  while (!waits_.empty() && waits_.begin()->first <= ask.now) {
    const auto key = keys_.find(waits_.begin()->second);
    stop_waiting(key->second);
    review(key);
  }
  blocked_until_ = Time::max();
  // Retries and new messages take turns, so that neither starves the other.
  std::optional<Run> run = is_queues_turn_ ? take_from_queue(ask) : std::nullopt;
  if (!run) run = take_from_lines(ask);
  if (!run && !is_queues_turn_) run = take_from_queue(ask);
  if (run) is_queues_turn_ = run->strikes_here > 0;
  return run;
}

std::optional<Run> Schedule::take_from_lines(const Ask& ask) {
  for (; !ready_.empty(); ready_.pop_front()) {
    const std::uint64_t name = ready_.front();
    const auto place = keys_.find(name);
    Key& key = place->second;
    if (key.line.empty() || key.wait || (key.taken > 0 && key.taker != ask.taker)) {
      key.is_listed_ready = false;
      review(place);
      continue;
    }
    if (key.line.front().is_isolated && !ask.is_first) return std::nullopt;

    Run run = split_front(key.line.front(), ask.most);
    if (key.line.front().count() == 0) {
      --aside_runs_;
      packed_runs_ -= run.is_packed ? 1 : 0;
      key.line.pop_front();
    }
    leave_line(run);
    run.holds_keys = run.batch->key(run.begin) == name;
    if (run.holds_keys) {
      key.taken += run.count();
      key.taker = ask.taker;
      key.since = ask.now;
    }
    if (key.line.empty() || run.count() == ask.most) {
      ready_.pop_front();
      key.is_listed_ready = false;
      review(place);
    }
    return run;
  }
  return std::nullopt;
}

std::optional<Run> Schedule::take_from_queue(const Ask& ask) {
  while (!queue_.is_empty()) {
    const Run& front = queue_.front();
    if (ask.needs_labels && !front.batch->is_labelled) break;
    if (front.batch->keys.empty()) return queue_.take(ask.most);
    if (sweep_ && ask.is_quick && sweeper_.taker != ask.taker &&
        ask.now < sweeper_.now + slow_hold) {
      return std::nullopt;
    }
    lock_sweep();

    const std::size_t most = std::min<std::size_t>(ask.most, front.count());
    const bool sweeps = keys_.empty() && ask.is_quick && most >= smallest_sweep;
    if (const std::size_t count = sweeps ? most : lock_free_keys(front, most, ask); count > 0) {
      Run run = queue_.take(count);
      run.holds_keys = true;
      if (sweeps) {
        sweep_ = run;
        sweeper_ = ask;
      }
      return run;
    }

    const std::uint64_t name = front.batch->keys[front.begin];
    const Key& key = keys_.at(name);
    if (ask.is_quick && key.line.empty() && ask.now < key.since + slow_hold) {
      blocked_until_ = key.since + slow_hold;
      return std::nullopt;
    }
    if (overhead() > std::max(budget_, least_overhead_limit)) return std::nullopt;
    join_line(name, queue_.take(leading(front, [&](std::uint64_t any) { return any == name; })));
    if (aside_runs_ - packed_runs_ > most_loose_runs) pack_lines();
  }
  return std::nullopt;
}

// Locks the keys of as many of the first `most` messages as it can, and returns how many that is.
std::uint32_t Schedule::lock_free_keys(const Run& run, std::size_t most, const Ask& ask) {
  std::size_t count = 0;
  return leading(run, [&](std::uint64_t name) {
    if (count++ == most) return false;
    if (name == 0) return true;
    Key& key = keys_[name];
    if (!key.line.empty() || (key.taken > 0 && key.taker != ask.taker)) return false;
    ++key.taken;
    key.taker = ask.taker;
    key.since = ask.now;
    return true;
  });
}

void Schedule::lock_sweep() {
  if (const std::optional<Run> run = std::exchange(sweep_, std::nullopt)) {
    lock_free_keys(*run, run->count(), sweeper_);
  }
}

void Schedule::release(const Run& run) {
  if (!run.holds_keys) return;
  const bool is_swept = sweep_ && sweep_->batch == run.batch;
  if (is_swept && (sweep_->begin == run.begin || sweep_->end == run.end)) {
    if (sweep_->begin == run.begin) {
      sweep_->begin = run.end;
    } else {
      sweep_->end = run.begin;
    }
    // What is left of a claim that has met a slow message must not keep all keys locked.
    if (sweep_->count() <= 1) lock_sweep();
    return;
  }
  lock_sweep();
  for (std::uint32_t index = run.begin; index < run.end; ++index) {
    if (run.batch->keys[index] == 0) continue;
    const auto key = keys_.find(run.batch->keys[index]);
    if (--key->second.taken == 0) review(key);
  }
}

// Lines

void Schedule::put_back(Run run) {
  run.holds_keys = false;
  while (aside_ > 0 && !run.batch->keys.empty() && run.count() > 0) {
    const auto belongs_in_line = [&](std::uint32_t index) {
      const auto key = keys_.find(run.batch->keys[index]);
      return key != keys_.end() && !key->second.line.empty() &&
             std::pair{run.arrival, run.batch->sequence(index)} <
                 arrival_order(key->second.line.back());
    };
    std::uint32_t index = run.begin;
    while (index < run.end && !belongs_in_line(index)) ++index;
    if (index > run.begin) {
      queue_.put(split_front(run, index - run.begin));
    } else {
      const std::uint64_t name = run.batch->keys[index];
      while (index < run.end && run.batch->keys[index] == name && belongs_in_line(index)) ++index;
      join_line(name, split_front(run, index - run.begin));
    }
  }
  if (run.count() > 0) queue_.put(std::move(run));
}

void Schedule::put_off(Run run, Time until) {
  run.holds_keys = false;
  lock_sweep();
  // A message without a key has a line to itself, under a name that no key has.
  const std::uint64_t hash = run.batch->key(run.begin);
  const std::uint64_t name = hash != 0 ? hash : ++last_own_line_;
  Key& key = keys_[name];
  if (key.wait) until = std::max(until, (*key.wait)->first);
  stop_waiting(key);
  key.wait = waits_.emplace(until, name);
  join_line(name, std::move(run));
}

void Schedule::join_line(std::uint64_t name, Run run) {
  aside_ += run.count();
  aside_bytes_ += share_of_batch(run);
  ++aside_runs_;
  packed_runs_ += run.is_packed ? 1 : 0;
  ReceiveFlow& flow = ReceiveFlow::of(run);
  flow.set_aside += run.count();

  const auto place = keys_.find(name);
  Key& key = place->second;
  if (!run.is_packed && !std::exchange(key.is_listed_loose, true)) loose_.push_back(name);
  const bool is_last = key.line.empty() || arrival_order(key.line.back()) < arrival_order(run);
  const auto is_later = [&](const Run& any) { return arrival_order(run) < arrival_order(any); };
  key.line.insert(is_last ? key.line.end() : std::ranges::find_if(key.line, is_later),
                  std::move(run));
  review(place);
  on_aside_(flow);
}

void Schedule::leave_line(const Run& run) {
  aside_ -= run.count();
  aside_bytes_ -= share_of_batch(run);
  if (aside_ == 0) loose_.clear();
  ReceiveFlow& flow = ReceiveFlow::of(run);
  flow.set_aside -= run.count();
  on_aside_(flow);
}

Schedule::Keys::iterator Schedule::review(Keys::iterator place) {
  Key& key = place->second;
  if (key.line.empty()) {
    stop_waiting(key);
    key.is_listed_loose = false;
  }
  if (key.taken > 0 || key.wait || key.is_listed_ready) return std::next(place);
  if (key.line.empty()) return keys_.erase(place);
  key.is_listed_ready = true;
  ready_.push_back(place->first);
  return std::next(place);
}

void Schedule::stop_waiting(Key& key) {
  if (const auto wait = std::exchange(key.wait, std::nullopt)) waits_.erase(*wait);
}

std::vector<Run> Schedule::take_if(Function<bool(const Run&)> chosen) {
  std::vector<Run> taken;
  std::vector<const detail::Origin*> going;
  for (auto place = keys_.begin(); place != keys_.end() && aside_ > 0; place = review(place)) {
    Key& key = place->second;
    going.clear();
    for (auto run = key.line.begin(); run != key.line.end();) {
      if (std::ranges::count(going, run->origin.get()) == 0) {
        if (!chosen(*run)) {
          ++run;
          continue;
        }
        going.push_back(run->origin.get());
      }
      if (run == key.line.begin()) stop_waiting(key);
      --aside_runs_;
      packed_runs_ -= run->is_packed ? 1 : 0;
      leave_line(taken.emplace_back(std::move(*run)));
      run = key.line.erase(run);
    }
  }
  for (Run& run : queue_.take_if(std::ref(chosen))) taken.push_back(std::move(run));
  return taken;
}

// A few messages that wait must not keep whole batches alive, which the budget would not see.
void Schedule::pack_lines() {
  bytes_since_packing_ = 0;
  for (const std::uint64_t name : std::exchange(loose_, {})) {
    const auto key = keys_.find(name);
    if (key != keys_.end() && std::exchange(key->second.is_listed_loose, false)) {
      pack(key->second.line);
    }
  }
}

void Schedule::pack(std::list<Run>& line) {
  std::vector<std::uint32_t> indexes;
  for (auto run = line.begin(); run != line.end(); ++run) {
    if (run->is_packed) continue;
    run->is_packed = true;
    ++packed_runs_;
    const Batch& from = *run->batch;
    if (from.is_detached) continue;

    std::size_t overhead = 0;
    indexes.clear();
    const auto absorb = [&](const Run& part) {
      overhead += part.begin == 0 ? from.overhead : 0;
      for (std::uint32_t index = part.begin; index < part.end; ++index) indexes.push_back(index);
    };
    absorb(*run);
    for (auto next = std::next(run); next != line.end() && next->batch == run->batch &&
                                     !next->is_packed && has_same_past(*next, *run);
         next = line.erase(next)) {
      absorb(*next);
      --aside_runs_;
    }
    const std::shared_ptr<Batch> batch = copy_records(from, indexes);
    batch->overhead = overhead;
    for (const std::uint32_t index : indexes) batch->numbers.push_back(from.number(index));
    run->begin = 0;
    run->end = batch->count();
    run->batch = batch;
  }
}

}  // namespace towpath::protocol
