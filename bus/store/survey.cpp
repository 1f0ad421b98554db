// Dead letters and last values, and which lost messages have a copy in another file.
#include "store/survey.hpp"

#include <fmt/core.h>

#include "store/block.hpp"
#include "store/intake.hpp"
#include "store/looking.hpp"
#include "store/values_file.hpp"

namespace towpath::store {
namespace {

void note_lost(StoreDamage& damage, const Ranges& lost) {
  for (const Range& range : lost) damage.lost.push_back({range.first, range.end - 1});
}

class Surveyor {
 public:
  explicit Surveyor(Folder& folder) : folder_{folder} {}

  Survey run() && {
    const bool knows_state = open_files();
    const Intake::Remains remains{folder_, state().salt, state().life};
    end_ =
        survey_segments(folder_, survey_, std::max(state().synced, remains.synced()), !knows_state);
    for (const Survey::Segment& segment : survey_.segments) lost_.add(gaps_in(segment));

    take_spares(remains);
    if (values_file_) survey_values();
    survey_letters();
    for (Survey::Segment& segment : survey_.segments) account_for(segment);
    return std::move(survey_);
  }

 private:
  [[nodiscard]] State& state() noexcept { return survey_.state; }

  /// A running publisher replaces these two files, but never changes what an open one has.
  bool open_files() {
    for (;;) {
      survey_ = {};
      const bool knows_state = survey_state(folder_, survey_);
      dead_file_ = folder_.open(dead_file_name(state().dead_file));
      values_file_ = state().keeps_last ? folder_.open(values_file_name) : nullptr;
      if (dead_file_ || !knows_state || current_state(folder_).dead_file == state().dead_file) {
        return knows_state;
      }
    }
  }

  /// The ring still has some messages that were synced. Each search reads all of it.
  void take_spares(const Intake::Remains& remains) {
    constexpr std::ptrdiff_t most_searches = 8;
    const std::vector<Range> gaps{
        lost_.end() - std::min(most_searches, lost_.end() - lost_.begin()), lost_.end()};
    for (const Range& gap : gaps) {
      for (const auto& batch : remains.from(gap.first)) {
        for (std::uint32_t i = 0; i < batch->count() && batch->first + i < gap.end; ++i) {
          offer_spare(protocol::run_of(batch, i, i + 1));
        }
      }
    }
  }

  void offer_spare(const std::shared_ptr<const Batch>& message) {
    const std::uint64_t sequence = message->first;
    if (!lost_.contains(sequence)) return;
    Survey::Segment& segment = *std::ranges::upper_bound(
        survey_.segments, sequence, {}, [](const auto& any) { return any.sequences.end; });
    if (segment.type != state().type_of(sequence)) return;
    segment.spares.emplace(sequence, message);
    lost_.take({sequence, sequence + 1});
  }

  void account_for(Survey::Segment& segment) {
    Ranges lost;
    for (const Range& range : lost_.take(segment.sequences)) lost.add(range);
    note_lost(segment.damage, lost);
    if (segment.spares.empty()) return;
    segment.damage.what +=
        fmt::format("; other files have a copy of {} of them", segment.spares.size());
  }

  void survey_values() {
    const std::uint64_t first = state().bookmarks.first;
    Survey::Values values{.damage = {values_file_name}};
    std::optional<ValuesHead> head{std::in_place};
    std::uint64_t offset = 0;
    try {
      offset = read_block(*values_file_, *head);
      values.evicted = head->evicted;
    } catch (const Exception& thrown) {
      if (thrown.code() != Errc::corrupt) throw;
      head.reset();
    }

    bool is_sound = head && head->end >= first && head->end <= end_;
    std::uint64_t named = 0;
    std::uint64_t least = 1;
    Ranges lost;
    FrameReader frames{*values_file_, state().salt};
    for (auto frame = frames.find_head(offset); frame; frame = frames.find_head(offset)) {
      const bool is_in_order = frame->sequences.first >= least && frame->sequences.count() == 1;
      const std::shared_ptr<Batch> value = is_in_order ? frames.read_batch(*frame) : nullptr;
      is_sound = is_sound && value && frame->offset == offset && frame->sequences.end <= head->end;
      offset = frame->end();
      if (!is_in_order) continue;
      ++named;
      least = frame->sequences.end;
      if (!value) {
        if (least <= first) lost.add(frame->sequences);
        continue;
      }
      offer_spare(value);
      value_numbers_.add(frame->sequences);
      if (least <= first) values.whole.push_back(value);
    }
    if (is_sound && named == head->count) return;

    values.damage.what = head ? "not all of its values can be read" : "its head is damaged";
    if (head && named < head->count) {
      values.damage.what += fmt::format("; {} cannot be named", head->count - named);
    }
    values.damage.what += "; a key that has a message in the segments keeps its last value";
    note_lost(values.damage, lost);
    survey_.values = std::move(values);
  }

  /// Returns each group's whole letters. Says whether the file has nothing else.
  bool scan_letters(Survey::Letters& letters, std::map<std::string, Ranges>& found) {
    if (!dead_file_) return state().dead_bytes == 0;
    FrameReader frames{*dead_file_, state().salt, state().dead_bytes};
    std::uint64_t whole_bytes = 0;
    for (auto head = frames.find_head(0); head; head = frames.find_head(head->end())) {
      const std::optional<Letter> letter = read_letter(frames, *head);
      if (!letter) continue;
      add_extent(letters.whole, *head);
      whole_bytes += head->end() - head->offset;
      found[letter->group].add(head->sequences);
      offer_spare(letter->message);
    }
    return whole_bytes == state().dead_bytes;
  }

  void survey_letters() {
    Survey::Letters letters{.damage = {dead_file_name(state().dead_file)}};
    std::map<std::string, Ranges> found;
    if (scan_letters(letters, found)) return;

    protocol::Bookmarks& bookmarks = state().bookmarks;
    std::string& what = letters.damage.what;
    what = dead_file_ ? "not all of its dead letters can be read" : "it is missing";
    Ranges all_lost;
    const auto note = [&](const std::string& group, const Ranges& lost) {
      if (lost.is_empty()) return;
      what += fmt::format("; group {} loses {}", group, name_messages(lost));
      all_lost.add(lost);
    };
    for (auto& [group, dead] : bookmarks.dead) {
      Ranges absent = dead;
      for (const Range& range : found[group]) absent.take(range);
      Ranges lost;
      for (const Range& range : absent.take({0, bookmarks.first})) lost.add(range);
      for (const Range& gap : lost_) {
        for (const Range& range : absent.take(gap)) lost.add(range);
      }
      for (const Range& range : lost) dead.take(range);
      note(group, lost);
      if (absent.is_empty()) continue;
      what += fmt::format("; group {} keeps {} without the reason", group, name_messages(absent));
      letters.to_copy[group] = std::move(absent);
    }
    std::erase_if(bookmarks.dead, [](const auto& dead) { return dead.second.is_empty(); });

    // What is owed from before the first segment was redriven, or is a last value.
    for (const protocol::Place& place : bookmarks.places) {
      Ranges lost = place.owed;
      lost.take({bookmarks.first, end_});
      for (const Range& range : found[place.name]) lost.take(range);
      for (const Range& range : value_numbers_) lost.take(range);
      note(place.name, lost);
    }
    note_lost(letters.damage, all_lost);
    survey_.letters = std::move(letters);
  }

  Folder& folder_;
  Survey survey_;
  std::unique_ptr<File> dead_file_;
  std::unique_ptr<File> values_file_;
  std::uint64_t end_ = 0;
  /// The segments' gaps for which no copy has been found.
  Ranges lost_;
  Ranges value_numbers_;
};

}  // namespace

std::string name_messages(const Ranges& sequences) {
  constexpr std::size_t most_named = 8;
  std::string text = sequences.count() == 1 ? "message " : "messages ";
  std::uint64_t left = sequences.count();
  std::size_t named = 0;
  for (const Range& range : sequences) {
    if (named == most_named) return text + fmt::format(" and {} more", left);
    left -= range.count();
    if (named++ > 0) text += left == 0 ? " and " : ", ";
    text += std::to_string(range.first);
    if (range.count() > 1) text += fmt::format(" to {}", range.end - 1);
  }
  return text;
}

std::vector<StoreDamage> Survey::damage() const {
  std::vector<StoreDamage> all = state_damage;
  for (const Segment& segment : segments) all.push_back(segment.damage);
  if (letters) all.push_back(letters->damage);
  if (values) all.push_back(values->damage);
  return all;
}

Survey survey_store(Folder& folder) { return Surveyor{folder}.run(); }

}  // namespace towpath::store
