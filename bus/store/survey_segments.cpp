// Which frames of the segments are whole.
#include <fmt/core.h>

#include "protocol/topics/data_message.hpp"
#include "store/looking.hpp"
#include "store/survey.hpp"

namespace towpath::store {
namespace {

struct SegmentScan {
  bool has_head = false;
  /// Where its frames start, and where the file ends.
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  /// The most that any of its frames knows to have been synced.
  std::uint64_t synced = 0;
};

Exception misplaced(const File& file, std::string_view why) {
  return {Errc::corrupt, fmt::format("{} {}; put the folder's files back as they were, and try "
                                     "again. Nothing was changed",
                                     file.path(), why)};
}

SegmentScan scan_segment(const File& file, const State& state, Survey::Segment& segment) {
  SegmentScan scan;
  if (const auto read = whole_head(file)) {
    const SegmentHead& head = read->first;
    if (head.salt != state.salt) throw misplaced(file, "is of another store");
    if (head.type.first != segment.sequences.first) throw misplaced(file, "was renamed");
    segment.type = from_saved(head.type).type;
    scan = {.has_head = true, .start = read->second};
  }
  FrameReader frames{file, state.salt};
  scan.size = frames.end();
  std::uint64_t next = segment.sequences.first;
  for (auto head = frames.find_head(scan.start); head; head = frames.find_head(head->end())) {
    if (head->sequences.end > segment.sequences.end) {
      throw misplaced(file, "has messages that the next segment's name claims");
    }
    scan.synced = std::max(scan.synced, std::min(head->synced, head->sequences.first));
    if (head->sequences.first < next) continue;
    if (head->kind != FrameHead::Kind::lost && !frames.read_batch(*head)) continue;
    add_extent(segment.whole, *head);
    next = head->sequences.end;
  }
  return scan;
}

/// Ends the last segment at its first break that was not synced, as opening would.
void cut_torn_tail(Survey::Segment& last, const SegmentScan& scan, std::uint64_t synced,
                   bool keeps_all) {
  std::uint64_t end = last.sequences.first;
  std::uint64_t offset = scan.start;
  auto extent = last.whole.begin();
  for (; extent != last.whole.end(); ++extent) {
    const bool follows =
        extent->sequences.first == end && (extent->offset == offset || !scan.has_head);
    if (!follows && end >= synced && !keeps_all) break;
    end = extent->sequences.end;
    offset = extent->offset + extent->bytes;
  }
  last.whole.erase(extent, last.whole.end());
  last.sequences.end = std::max(end, synced);
}

std::uint64_t end_of_whole(const Survey::Segment& segment) {
  return segment.whole.empty() ? segment.sequences.first : segment.whole.back().sequences.end;
}

std::uint64_t bytes_after_whole(const Survey::Segment& segment, const SegmentScan& scan) {
  if (segment.whole.empty()) return scan.size - std::min(scan.start, scan.size);
  return scan.size - segment.whole.back().offset - segment.whole.back().bytes;
}

/// Empty if all is well.
std::string fault_of(const Survey::Segment& segment, const SegmentScan& scan) {
  const Ranges gaps = gaps_in(segment);
  std::string fault = scan.has_head ? "" : "its head is damaged";
  if (!gaps.is_empty()) {
    return fault + (fault.empty() ? "" : ", and ") + name_messages(gaps) + " cannot be read";
  }
  const bool has_stray_bytes =
      segment.whole.size() > 1 || (!segment.whole.empty() && segment.whole[0].offset != scan.start);
  return fault.empty() && has_stray_bytes ? "it has stray bytes between its messages" : fault;
}

}  // namespace

std::optional<std::pair<SegmentHead, std::uint64_t>> whole_head(const File& segment) {
  try {
    SegmentHead head;
    const std::uint64_t end = read_segment_head(segment, head);
    return std::pair{std::move(head), end};
  } catch (const Exception& thrown) {
    if (thrown.code() != Errc::corrupt) throw;
    return std::nullopt;
  }
}

void add_extent(std::vector<Survey::Extent>& extents, const FrameHead& head) {
  if (extents.empty() || extents.back().sequences.end != head.sequences.first ||
      extents.back().offset + extents.back().bytes != head.offset) {
    extents.push_back({head.sequences, head.offset});
  }
  extents.back().sequences.end = head.sequences.end;
  extents.back().bytes = head.end() - extents.back().offset;
}

Ranges gaps_in(const Survey::Segment& segment) {
  Ranges gaps;
  gaps.add(segment.sequences);
  for (const Survey::Extent& extent : segment.whole) gaps.take(extent.sequences);
  return gaps;
}

std::uint64_t survey_segments(Folder& folder, Survey& survey, std::uint64_t synced,
                              bool keeps_all) {
  const State& state = survey.state;
  const std::vector<std::uint64_t> firsts = list_segments(folder);
  // Older segments were about to be removed. A listing may miss one that is made meanwhile, so
  // each is looked for where the one before it ends.
  const auto after_first = std::ranges::upper_bound(firsts, state.bookmarks.first);
  std::uint64_t next = state.bookmarks.first;
  if (after_first != firsts.begin() && *(after_first - 1) < next) {
    const std::unique_ptr<File> older = folder.open(segment_name(*(after_first - 1)));
    Survey::Segment segment{.sequences = {*(after_first - 1), protocol::first_gap_number}};
    if (older) scan_segment(*older, state, segment);
    if (end_of_whole(segment) > next || after_first == firsts.end()) next = segment.sequences.first;
  }

  while (next < synced || (!firsts.empty() && next <= firsts.back())) {
    const auto later = std::ranges::upper_bound(firsts, next);
    const bool is_last = later == firsts.end();
    Survey::Segment segment{.sequences = {next, is_last ? protocol::first_gap_number : *later},
                            .type = state.type_of(next),
                            .damage = {segment_name(next)}};
    std::string& fault = segment.damage.what;
    if (const std::unique_ptr<File> file = folder.open(segment.damage.file)) {
      const SegmentScan scan = scan_segment(*file, state, segment);
      if (is_last) cut_torn_tail(segment, scan, synced = std::max(synced, scan.synced), keeps_all);
      const std::uint64_t stray = bytes_after_whole(segment, scan);
      if (stray == 0 && !segment.whole.empty()) segment.sequences.end = end_of_whole(segment);
      fault = fault_of(segment, scan);
      if (is_last && keeps_all && stray > 0 && end_of_whole(segment) >= synced) {
        fault += fmt::format(
            "{}its last {} bytes cannot be read, and no state says whether they "
            "were synced; the next message will be number {}",
            fault.empty() ? "" : "; ", stray, segment.sequences.end);
      }
    } else {
      if (is_last) segment.sequences.end = std::max(next, synced);
      fault = "it is missing, with " + name_messages(gaps_in(segment));
    }
    const bool has_ended = segment.sequences.end == next;
    next = segment.sequences.end;
    if (!fault.empty()) survey.segments.push_back(std::move(segment));
    if (has_ended) break;
  }

  // What a running publisher has removed meanwhile is not missing.
  if (!keeps_all && !survey.segments.empty()) {
    const std::uint64_t first = current_state(folder).bookmarks.first;
    std::erase_if(survey.segments, [&](const Survey::Segment& any) {
      return any.sequences.first < first && first > state.bookmarks.first;
    });
  }
  return next;
}

}  // namespace towpath::store
