#include "protocol/topics/run_queue.hpp"

#include <algorithm>

namespace towpath::protocol {

void RunQueue::put(Run run) {
  count_ += run.count();
  bytes_ += share_of_batch(run);
  if (runs_.empty() || runs_.back().arrival < run.arrival) {
    runs_.push_back(std::move(run));
    return;
  }
  // Joining neighbours keeps this cheap when thousands come back one by one.
  const auto continues = [](const Run& left, const Run& right) {
    return left.batch == right.batch && left.end == right.begin && has_same_past(left, right);
  };
  const auto next = std::ranges::upper_bound(runs_, arrival_order(run), {}, arrival_order);
  if (next != runs_.begin() && continues(next[-1], run)) {
    next[-1].end = run.end;
  } else if (next != runs_.end() && continues(run, *next)) {
    next->begin = run.begin;
  } else {
    runs_.insert(next, std::move(run));
  }
}

Run RunQueue::take(std::size_t most) {
  Run run;
  if (most < runs_.front().count()) {
    run = split_front(runs_.front(), most);
  } else {
    run = std::move(runs_.front());
    runs_.pop_front();
  }
  subtract(run);
  return run;
}

void RunQueue::replace_batch(const Batch* from, const std::shared_ptr<const Batch>& to) {
  for (auto run = runs_.begin(); run != runs_.end() && run->batch.get() == from; ++run) {
    run->batch = to;
  }
}

std::size_t RunQueue::oldest_worth(std::size_t bytes) const {
  const Run& run = runs_.front();
  const auto begin = run.batch->offsets.begin() + run.begin;
  const auto end = std::lower_bound(begin + 1, begin + run.count(), *begin + bytes);
  return static_cast<std::size_t>(end - begin);
}

void RunQueue::subtract(const Run& run) noexcept {
  count_ -= run.count();
  bytes_ -= share_of_batch(run);
}

}  // namespace towpath::protocol
