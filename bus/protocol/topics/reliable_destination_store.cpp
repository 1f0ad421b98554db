// A reliable destination's backlog in its publisher's store.
#include "protocol/topics/publisher_state.hpp"
#include "protocol/topics/reliable_destination.hpp"

namespace towpath::protocol {

void ReliableDestination::take_on(const Ranges& owed) {
  if (pending() == 0) progressed_at_ = publisher_.timers().now();
  counts_.ledger.accepted += owed.count();
  changes_ += owed.count();
  cursor_.backlog.add(owed);
}

void ReliableDestination::start_at(std::uint64_t sequence) {
  start_ = sequence;
  lose({0, sequence}, false);
}

void ReliableDestination::offer(const std::shared_ptr<const Batch>& run, bool is_marked) {
  const std::uint64_t end = run->first + run->count();
  publisher_.check_expiry(cursor_.offer(run, is_marked).entry());
  if (run->first < offered_end_ || publisher_.store() == nullptr)
    on_unsent({run->first, run->count()});
  offered_end_ = std::max(offered_end_, end);
  wake();
}

void ReliableDestination::lose(Range range, bool is_missed) {
  std::uint64_t count = 0;
  for (const Range& lost : take_backlog(range)) {
    count += lost.count();
    publisher_.resolve_tracked(lost, {});
  }
  counts_.ledger.accepted -= count;
  changes_ += count;
  if (is_missed && count > 0) miss(count, "they were lost to damage in the store");
}

void ReliableDestination::set_out_of_room(bool is_out_of_room) {
  if (!std::exchange(is_out_of_room_, is_out_of_room) && is_out_of_room) wake();
}

Place ReliableDestination::place_now() const {
  Place now{.is_group = is_group(), .awaits_stop = is_group() && awaits_stop()};
  cursor_.list(now.owed, now.marked);
  return now;
}

Place ReliableDestination::withdraw() {
  Place last = place_now();
  for (SendFlow* member : members_) static_cast<void>(member->settle_all());
  counts_.ledger.accepted -= pending();
  cursor_ = Cursor{publisher_.log(), true};
  return last;
}

}  // namespace towpath::protocol
