#include "merger.hpp"

namespace towpath::mcap {

std::optional<Message> Merger::next(const Wait& wait) {
  if (current_ && current_->channels_left == 0) unload(*current_);
  current_.reset();
  while (!has_read_all_ &&
         (heads_.empty() || outline_.earliest_from(reader_.position()) < heads_.top().time)) {
    if (!heads_.empty()) require_time_left(wait);
    read_ahead();
  }
  if (heads_.empty()) {
    failure_.or_throw();
    return std::nullopt;
  }

  const Head head = heads_.top();
  heads_.pop();
  std::deque<Stop>& stops = stops_[head.channel];
  current_ = stops.front().part;
  Part& part = *current_;
  if (!part.segment) load(part, reader_.reread(part.offset, part.count));
  shelve(part, begun_, budget_bytes_);
  if (const std::size_t following = part.following[head.index]; following < part.count) {
    stops.front().index = following;
    stops.front().time = part.segment->entries[following].time;
  } else {
    stops.pop_front();
    --part.channels_left;
  }
  if (!stops.empty()) offer(head.channel, stops.front());
  return part.segment->message(head.index);
}

void Merger::read_ahead() {
  constexpr std::size_t most_ahead_bytes = std::size_t{16} << 20;
  std::unique_ptr<Segment> segment;
  try {
    segment = reader_.next_segment();
  } catch (const Exception& damage) {
    failure_ = damage.error();
  }
  has_read_all_ = !segment;
  if (has_read_all_) return;
  const auto part = std::make_shared<Part>(Part{segment->offset, segment->entries.size()});
  for (const auto& [channel, index] : load(*part, std::move(segment))) {
    std::deque<Stop>& stops = stops_[channel];
    stops.push_back({part, index, part->segment->entries[index].time});
    ++part->channels_left;
    if (stops.size() == 1) offer(channel, stops.front());
  }
  shelve(*part, ahead_, std::min(most_ahead_bytes, budget_bytes_));
}

/// Returns each channel's first message.
std::map<std::uint16_t, std::size_t> Merger::load(Part& part, std::unique_ptr<Segment> segment) {
  constexpr std::size_t fixed_bytes = 1024;
  std::map<std::uint16_t, std::size_t> firsts;
  part.following.resize(part.count);
  for (std::size_t i = part.count; i-- > 0;) {
    std::size_t& first = firsts.try_emplace(segment->entries[i].channel, part.count).first->second;
    part.following[i] = std::exchange(first, i);
  }
  part.bytes = fixed_bytes + segment->records.size() + segment->headers.size() +
               part.count * (sizeof(Segment::Entry) + sizeof(std::size_t));
  part.segment = std::move(segment);
  return firsts;
}

/// Puts `part` first, and unloads others until the shelf fits.
void Merger::shelve(Part& part, Shelf& shelf, std::size_t most_bytes) {
  if (part.shelf == nullptr) {
    part.place = shelf.parts.insert(shelf.parts.begin(), &part);
  } else {
    part.shelf->bytes -= part.bytes;
    shelf.parts.splice(shelf.parts.begin(), part.shelf->parts, part.place);
  }
  part.shelf = &shelf;
  shelf.bytes += part.bytes;
  while (shelf.bytes > most_bytes && shelf.parts.back() != &part) unload(*shelf.parts.back());
}

void Merger::unload(Part& part) {
  part.shelf->bytes -= part.bytes;
  std::exchange(part.shelf, nullptr)->parts.erase(part.place);
  part.segment.reset();
  part.following = std::vector<std::size_t>{};
}

void Merger::offer(std::uint16_t channel, const Stop& stop) {
  heads_.push({stop.time, stop.part->offset, stop.index, channel});
}

}  // namespace towpath::mcap
