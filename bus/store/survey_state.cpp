// The state's two copies, and what the other files can tell if neither is whole.
#include <fmt/core.h>

#include <charconv>

#include "store/block.hpp"
#include "store/intake.hpp"
#include "store/looking.hpp"
#include "store/survey.hpp"
#include "store/values_file.hpp"

namespace towpath::store {
namespace {

/// "is missing" or "is damaged"; empty if the copy is whole.
std::string fault_of_copy(const Folder& folder, const char* name) {
  const std::unique_ptr<File> file = folder.open(name);
  if (!file) return "is missing";
  try {
    steadily([&] { return unseal_block(*file); });
    return {};
  } catch (const Exception& thrown) {
    if (thrown.code() != Errc::corrupt) throw;
    return "is damaged";
  }
}

/// A compaction only drops letters, and may have been cut short, so the oldest file has them all.
std::optional<std::uint64_t> oldest_dead_file(const Folder& folder) {
  std::optional<std::uint64_t> oldest;
  for (const std::string& name : folder.list()) {
    std::uint64_t number = 0;
    std::from_chars(name.data() + (name.find('-') + 1), name.data() + name.size(), number);
    if (name == dead_file_name(number)) oldest = std::min(oldest.value_or(number), number);
  }
  return oldest;
}

/// Groups start again at the first message, so only older letters need to stay dead.
void guess_dead_letters(const Folder& folder, State& state) {
  const std::optional<std::uint64_t> number = oldest_dead_file(folder);
  const std::unique_ptr<File> file = number ? folder.open(dead_file_name(*number)) : nullptr;
  if (!file) return;
  state.dead_file = *number;
  state.dead_bytes = file->size();
  FrameReader frames{*file, state.salt};
  for (auto head = frames.find_head(0); head; head = frames.find_head(head->end())) {
    const std::optional<Letter> letter = read_letter(frames, *head);
    if (letter && head->sequences.end <= state.bookmarks.first) {
      state.bookmarks.dead[letter->group].add(head->sequences);
    }
  }
}

/// Subscribers take a higher life for a later one. Minutes since 1970 are above any real count.
std::uint32_t guess_life(const Folder& folder, std::uint64_t salt) {
  const std::uint32_t noted = Intake::Remains::life_in(folder);
  if (noted > 0 && Intake::Remains{folder, salt, noted}.synced() > 0) return noted;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return static_cast<std::uint32_t>(std::chrono::floor<std::chrono::minutes>(now).count());
}

State guess_state(const Folder& folder) {
  const std::vector<std::uint64_t> firsts = list_segments(folder);
  State state;
  std::uint64_t bytes = 0;
  for (const std::uint64_t first : firsts) {
    const std::unique_ptr<File> file = folder.open(segment_name(first));
    const auto read = file ? whole_head(*file) : std::nullopt;
    if (!read) continue;
    bytes += file->size();
    const SegmentHead& head = read->first;
    if (state.types.empty()) state = {.id = head.id, .salt = head.salt, .topic = head.topic};
    TypeFrom type = from_saved(head.type);
    if (state.types.empty() || state.types.back().type != type.type) {
      state.types.push_back(std::move(type));
    }
  }
  if (state.types.empty()) {
    throw Exception{Errc::corrupt,
                    fmt::format("the store {} cannot be repaired: neither its state nor the head "
                                "of any segment is whole; nothing was changed",
                                folder.path())};
  }
  state.types.front().first = 1;
  state.life = guess_life(folder, state.salt);
  state.synced = state.bookmarks.first = state.bookmarks.released = firsts.front();
  state.limit_bytes = std::max(PublisherOptions{}.store_bytes, 2 * bytes);
  state.keeps_last = folder.open(values_file_name) != nullptr;
  guess_dead_letters(folder, state);
  return state;
}

}  // namespace

bool survey_state(Folder& folder, Survey& survey) {
  bool is_known = true;
  try {
    survey.state = current_state(folder);
  } catch (const Exception& thrown) {
    if (thrown.code() != Errc::corrupt) throw;
    survey.state = guess_state(folder);
    is_known = false;
  }
  for (const char* name : StateFiles::names) {
    const std::string fault = fault_of_copy(folder, name);
    if (is_known && fault.empty()) continue;
    const std::string cost =
        is_known ? "the other copy is whole, so nothing is lost"
                 : fmt::format(
                       "with no whole copy the groups' places are lost, so each starts "
                       "again as a new one, at message {}",
                       survey.state.bookmarks.first);
    survey.state_damage.push_back(
        {name, fmt::format("it {}; {}", fault.empty() ? "does not add up" : fault, cost)});
  }
  return is_known;
}

}  // namespace towpath::store
