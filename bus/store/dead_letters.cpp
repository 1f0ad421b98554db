#include "store/dead_letters.hpp"

#include <fmt/core.h>

#include <set>

#include "store/block.hpp"

namespace towpath::store {
namespace {

constexpr std::size_t largest_letter_write = std::size_t{1} << 20;

/// Writes letters from `offset` on, a bounded amount at a time.
class LetterWriter {
 public:
  LetterWriter(File& file, std::uint64_t salt, std::uint64_t offset)
      : file_{file}, salt_{salt}, offset_{offset}, frames_{salt} {}

  void add(const Letter& letter) {
    add_letter(frames_, letter);
    if (frames_.size() >= largest_letter_write) flush();
  }
  /// Syncs, and returns the end.
  std::uint64_t finish() {
    flush();
    file_.sync();
    return offset_;
  }

 private:
  void flush() {
    file_.write(offset_, frames_.parts());
    offset_ += frames_.size();
    frames_ = FrameWriter{salt_};
  }

  File& file_;
  std::uint64_t salt_;
  std::uint64_t offset_;
  FrameWriter frames_;
};

}  // namespace

std::string dead_file_name(std::uint64_t number) { return fmt::format("dead-{}", number); }

// The note is the error's code and the group's size, a byte each; then the group and the reason.
void add_letter(FrameWriter& frames, const Letter& letter) {
  const std::string note =
      std::string{static_cast<char>(letter.why.code()), static_cast<char>(letter.group.size())} +
      letter.group + letter.why.message();
  frames.add(letter.message, 0, as_bytes(note));
}

std::optional<Letter> read_letter(FrameReader& frames, const FrameHead& head) {
  Bytes note;
  std::shared_ptr<Batch> message = frames.read_batch(head, &note);
  if (!message || message->count() != 1 || note.size() < 2) return std::nullopt;
  const std::string_view text = as_text(note).substr(2);
  const auto group_bytes = std::to_integer<std::size_t>(note[1]);
  if (group_bytes > text.size()) return std::nullopt;
  return Letter{std::move(message),
                std::string{text.substr(0, group_bytes)},
                {static_cast<Errc>(note[0]), std::string{text.substr(group_bytes)}}};
}

DeadLetters::DeadLetters(Folder& folder, State& state)
    : folder_{folder}, state_{state}, first_bytes_{state.dead_bytes}, highest_count_{count()} {
  if (state.dead_bytes == 0) return;
  file_ = folder.open(dead_file_name(state.dead_file));
  if (file_ && file_->size() >= state.dead_bytes) return;
  throw damage(folder.path(),
               fmt::format("the file {} is {}, with dead letters", dead_file_name(state.dead_file),
                           file_ ? "short" : "missing"));
}

void DeadLetters::add(std::span<const protocol::StoreJob::DeadLetters> letters) {
  if (letters.empty()) return;
  if (!file_) {
    file_ = folder_.create(dead_file_name(state_.dead_file));
    folder_.sync();
  }
  LetterWriter writer{*file_, state_.salt, state_.dead_bytes};
  for (const auto& [slice, group, why] : letters) {
    for (std::uint32_t index = slice.begin; index < slice.end; ++index) {
      writer.add({protocol::run_of(slice.batch, index, index + 1), group, why});
    }
  }
  state_.dead_bytes = writer.finish();
}

bool DeadLetters::counts(const std::string& group, std::uint64_t sequence) const {
  const protocol::Bookmarks& bookmarks = state_.bookmarks;
  const auto dead = bookmarks.dead.find(group);
  if (dead != bookmarks.dead.end() && dead->second.contains(sequence)) return true;
  return sequence < bookmarks.first && std::ranges::any_of(
                                           bookmarks.places,
                                           [&](const protocol::Place& place) {
                                             return place.name == group &&
                                                    place.owed.contains(sequence);
                                           });
}

std::uint64_t DeadLetters::count() const {
  const protocol::Bookmarks& bookmarks = state_.bookmarks;
  std::uint64_t count = 0;
  for (const auto& [group, dead] : bookmarks.dead) count += dead.count();
  for (const protocol::Place& place : bookmarks.places) {
    for (const Range& range : place.owed) {
      if (range.first >= bookmarks.first) break;
      count += std::min(range.end, bookmarks.first) - range.first;
    }
  }
  return count;
}

void DeadLetters::compact(bool was_purged) {
  const std::uint64_t left = count();
  highest_count_ = std::max(highest_count_, left);
  const bool has_doubled = state_.dead_bytes > 2 * first_bytes_ + largest_letter_write;
  if (!file_ || !(was_purged || has_doubled || 2 * left <= highest_count_)) return;

  const std::string name = dead_file_name(state_.dead_file + 1);
  std::unique_ptr<File> file;
  std::uint64_t size = 0;
  try {
    if (left > 0) {
      file = folder_.create(name);
      LetterWriter writer{*file, state_.salt, 0};
      for_each([&](const Letter& letter) { writer.add(letter); });
      size = writer.finish();
      folder_.sync();
    }
  } catch (const DiskFull&) {
    return folder_.remove(name);
  }
  file_ = std::move(file);
  ++state_.dead_file;
  state_.dead_bytes = first_bytes_ = size;
  highest_count_ = left;
  places_ = {};
  indexed_ = 0;
}

void DeadLetters::index() {
  if (indexed_ == state_.dead_bytes) return;
  FrameReader frames{*file_, state_.salt, state_.dead_bytes};
  std::vector<Place> places = places_;
  for (std::uint64_t offset = indexed_; offset < state_.dead_bytes;) {
    const std::optional<FrameHead> head = frames.head_at(offset);
    if (!head)
      throw damage(file_->path(), fmt::format("the dead letter at byte {} cannot be read", offset));
    places.push_back({head->sequences.first, std::exchange(offset, head->end())});
  }
  // The newest of each message first.
  std::ranges::sort(places, {},
                    [](const Place& place) { return std::pair{place.sequence, ~place.offset}; });
  places_ = std::move(places);
  indexed_ = state_.dead_bytes;
}

Letter DeadLetters::read(FrameReader& frames, const Place& place) const {
  const std::optional<FrameHead> head = frames.head_at(place.offset);
  std::optional<Letter> letter = head ? read_letter(frames, *head) : std::nullopt;
  if (letter) return std::move(*letter);
  throw damage(file_->path(),
               fmt::format("the dead letter of message {} cannot be read", place.sequence));
}

std::shared_ptr<Batch> DeadLetters::find(Range range) {
  if (!file_) return nullptr;
  index();
  const auto place = std::ranges::lower_bound(places_, range.first, {}, &Place::sequence);
  if (place == places_.end() || place->sequence >= range.end) return nullptr;
  FrameReader frames{*file_, state_.salt, state_.dead_bytes};
  return std::const_pointer_cast<Batch>(read(frames, *place).message);
}

void DeadLetters::for_each(Function<void(const Letter&)> visit) {
  if (!file_) return;
  index();
  FrameReader frames{*file_, state_.salt, state_.dead_bytes};
  std::set<std::string> groups;
  std::uint64_t sequence = 0;
  for (const Place& place : places_) {
    if (std::exchange(sequence, place.sequence) != place.sequence) groups.clear();
    const Letter letter = read(frames, place);
    if (counts(letter.group, sequence) && groups.insert(letter.group).second) visit(letter);
  }
}

}  // namespace towpath::store
