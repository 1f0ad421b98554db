#include "store/mending.hpp"

#include <fmt/core.h>

#include "store/block.hpp"
#include "store/looking.hpp"
#include "store/survey.hpp"
#include "store/values_file.hpp"

namespace towpath::store {
namespace {

/// A file that is written from front to back, and takes its name only once it is whole.
class Replacement {
 public:
  Replacement(Folder& folder, std::string name)
      : folder_{folder},
        name_{std::move(name)},
        unfinished_{name_ + std::string{unfinished_suffix}},
        file_{folder.create(unfinished_)} {}

  void add(const FrameWriter& frames) {
    file_->write(size_, frames.parts());
    size_ += frames.size();
  }

  void copy(const File& from, std::uint64_t offset, std::uint64_t bytes) {
    Bytes piece;
    for (const std::uint64_t end = offset + bytes; offset < end; offset += piece.size()) {
      piece.resize(std::min<std::uint64_t>(end - offset, std::size_t{1} << 20));
      if (!from.read(offset, piece)) throw damage(from.path(), "it shrank while it was read");
      file_->write(std::exchange(size_, size_ + piece.size()), piece);
    }
  }

  /// Returns its size.
  std::uint64_t finish() {
    file_->sync();
    folder_.rename(unfinished_, name_);
    folder_.sync();
    return size_;
  }

 private:
  Folder& folder_;
  std::string name_;
  std::string unfinished_;
  std::unique_ptr<File> file_;
  std::uint64_t size_ = 0;
};

/// Copies the file to a name that nothing has. Returns it, or null if it is missing.
std::unique_ptr<File> keep_original(Folder& folder, StoreDamage& damage) {
  std::unique_ptr<File> original = folder.open(damage.file);
  if (!original) return nullptr;
  damage.kept_as = damage.file + ".damaged";
  for (int number = 2; folder.open(damage.kept_as); ++number) {
    damage.kept_as = fmt::format("{}.damaged-{}", damage.file, number);
  }
  Replacement copy{folder, damage.kept_as};
  copy.copy(*original, 0, original->size());
  copy.finish();
  return original;
}

void mend_segment(Folder& folder, const State& state, Survey::Segment& segment) {
  const std::unique_ptr<File> original = keep_original(folder, segment.damage);
  Replacement mended{folder, segment.damage.file};
  std::uint64_t next = segment.sequences.first;
  FrameWriter head{state.salt};
  head.add_block(
      make_segment_head({state.id, state.salt, state.topic, to_saved({next, segment.type})}));
  mended.add(head);

  const auto fill_up_to = [&](std::uint64_t end) {
    FrameWriter frames{state.salt};
    for (auto spare = segment.spares.lower_bound(next);
         spare != segment.spares.end() && spare->first < end; ++spare) {
      if (next < spare->first) frames.add_lost({next, spare->first});
      frames.add(spare->second);
      next = spare->first + 1;
    }
    if (next < end) frames.add_lost({next, end});
    mended.add(frames);
  };
  for (const Survey::Extent& extent : segment.whole) {
    fill_up_to(extent.sequences.first);
    mended.copy(*original, extent.offset, extent.bytes);
    next = extent.sequences.end;
  }
  fill_up_to(segment.sequences.end);
  mended.finish();
}

/// Writes the next file of dead letters, which counts once the state is saved.
void mend_letters(Folder& folder, State& state, Survey::Letters& letters) {
  const std::unique_ptr<File> original = keep_original(folder, letters.damage);
  Replacement mended{folder, dead_file_name(++state.dead_file)};
  for (const Survey::Extent& extent : letters.whole) {
    mended.copy(*original, extent.offset, extent.bytes);
  }
  Segments segments{folder, state, state.synced};
  Letter letter{
      .message = {}, .group = {}, .why = {Errc::corrupt, "the reason was lost to damage"}};
  for (const auto& [group, absent] : letters.to_copy) {
    letter.group = group;
    Ranges& dead = state.bookmarks.dead[group];
    for (const Range& wanted : absent) {
      segments.read(wanted, [&](Range sequences, const std::shared_ptr<Batch>& batch) {
        const Range both{std::max(wanted.first, sequences.first),
                         std::min(wanted.end, sequences.end)};
        if (!batch) {  // an earlier repair found the message lost
          dead.take(both);
          letters.damage.lost.push_back({both.first, both.end - 1});
          return true;
        }
        FrameWriter frames{state.salt};
        for (std::uint64_t sequence = both.first; sequence < both.end; ++sequence) {
          const auto index = static_cast<std::uint32_t>(sequence - batch->first);
          letter.message = protocol::run_of(batch, index, index + 1);
          add_letter(frames, letter);
        }
        mended.add(frames);
        return true;
      });
    }
  }
  state.dead_bytes = mended.finish();
}

void mend_values(Folder& folder, const State& state, Survey::Values& values) {
  keep_original(folder, values.damage);
  write_values(folder, state.salt, {values.whole, state.bookmarks.first, values.evicted});
}

void mend_state(Folder& folder, Survey& survey) {
  for (StoreDamage& copy : survey.state_damage) keep_original(folder, copy);
  StateFiles files{folder};
  try {
    static_cast<void>(files.load());  // so that the whole copy is written last
  } catch (const Exception& thrown) {
    if (thrown.code() != Errc::corrupt) throw;
  }
  files.save(survey.state);
}

}  // namespace

std::vector<StoreDamage> verify(Folder& folder) { return survey_store(folder).damage(); }

std::vector<StoreDamage> repair(Folder& folder) {
  Survey survey = survey_store(folder);
  for (Survey::Segment& segment : survey.segments) mend_segment(folder, survey.state, segment);
  if (survey.values) mend_values(folder, survey.state, *survey.values);
  if (survey.letters) mend_letters(folder, survey.state, *survey.letters);
  if (survey.letters || !survey.state_damage.empty()) mend_state(folder, survey);
  if (survey.letters) folder.remove(survey.letters->damage.file);
  return survey.damage();
}

std::uint64_t redrive(Folder& folder, std::string_view group) {
  StateFiles files{folder};
  State state = require_state(folder, files);
  protocol::Bookmarks& bookmarks = state.bookmarks;
  std::uint64_t count = 0;
  bool is_known = group.empty();
  for (protocol::Place& place : bookmarks.places) {
    if (!group.empty() && place.name != group) continue;
    is_known = true;
    auto dead = bookmarks.dead.extract(place.name);
    if (!dead) continue;
    count += dead.mapped().count();
    place.marked.add(dead.mapped());
    dead.mapped().take({bookmarks.released, state.synced});  // owed as it is
    place.owed.add(dead.mapped());
  }
  if (!is_known) {
    throw Exception{Errc::not_found,
                    fmt::format("the store {} waits for no group {}", folder.path(), group)};
  }
  if (count > 0) files.save(state);
  return count;
}

std::uint64_t purge(Folder& folder, std::string_view group) {
  StateFiles files{folder};
  State state = require_state(folder, files);
  DeadLetters letters{folder, state};
  std::uint64_t count = 0;
  std::erase_if(state.bookmarks.dead, [&](const auto& dead) {
    const bool is_chosen = group.empty() || dead.first == group;
    count += is_chosen ? dead.second.count() : 0;
    return is_chosen;
  });
  if (count == 0) return 0;
  const std::uint64_t old_file = state.dead_file;
  letters.compact(true);
  files.save(state);
  if (state.dead_file != old_file) folder.remove(dead_file_name(old_file));
  return count;
}

}  // namespace towpath::store
