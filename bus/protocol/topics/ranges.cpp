#include "protocol/topics/ranges.hpp"

#include <algorithm>

namespace towpath::protocol {

void Ranges::add(Range range) {
  if (range.first >= range.end) return;
  const auto touched = std::ranges::lower_bound(ranges_, range.first, {}, &Range::end);
  auto after = touched;
  for (; after != ranges_.end() && after->first <= range.end; ++after) {
    range = {std::min(range.first, after->first), std::max(range.end, after->end)};
    count_ -= after->count();
  }
  count_ += range.count();
  if (touched == after) return static_cast<void>(ranges_.insert(after, range));
  *touched = range;
  ranges_.erase(touched + 1, after);
}

void Ranges::add(const Ranges& other) {
  if (other.is_empty()) return;
  // Merged, since each insertion in the middle would move the rest.
  std::vector<Range> all(pieces() + other.pieces());
  std::ranges::merge(ranges_, other.ranges_, all.begin(), {}, &Range::first, &Range::first);
  *this = {};
  for (const Range& range : all) add(range);
}

std::vector<Range> Ranges::take(Range range) {
  std::vector<Range> taken;
  if (range.first >= range.end) return taken;
  const auto first = std::ranges::upper_bound(ranges_, range.first, {}, &Range::end);
  auto after = first;
  for (; after != ranges_.end() && after->first < range.end; ++after) {
    taken.push_back({std::max(after->first, range.first), std::min(after->end, range.end)});
    count_ -= taken.back().count();
  }
  if (taken.empty()) return taken;
  const Range left{first->first, taken.front().first};
  const Range right{taken.back().end, (after - 1)->end};
  auto place = ranges_.erase(first, after);
  if (right.count() > 0) place = ranges_.insert(place, right);
  if (left.count() > 0) ranges_.insert(place, left);
  return taken;
}

const Range* Ranges::from(std::uint64_t sequence) const noexcept {
  const auto found = std::ranges::upper_bound(ranges_, sequence, {}, &Range::end);
  return found != ranges_.end() ? &*found : nullptr;
}

}  // namespace towpath::protocol
