#pragma once

#include <towpath/bus/store_folder.hpp>

#include "store/dead_letters.hpp"
#include "store/segments.hpp"

namespace towpath::store {

/// What is whole in a store, from reading all of it and trusting nothing. It changes nothing, and
/// its memory grows only with the damage and the number of dead letters and last values.
struct Survey {
  /// Whole frames that follow each other in a file.
  struct Extent {
    Range sequences;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };
  /// A segment that must be written anew.
  struct Segment {
    Range sequences = {};
    WireType type = {};
    std::vector<Extent> whole = {};
    /// Copies from other files of messages that it has lost, by sequence number.
    std::map<std::uint64_t, std::shared_ptr<const Batch>> spares = {};
    StoreDamage damage = {};
  };
  struct Letters {
    std::vector<Extent> whole = {};
    /// Letters that are gone while their messages are still in the segments, by group.
    std::map<std::string, Ranges> to_copy = {};
    StoreDamage damage = {};
  };
  struct Values {
    /// Those from before the first segment. Opening finds the others again.
    Batches whole = {};
    std::uint64_t evicted = 0;
    StoreDamage damage = {};
  };

  /// As it is to be saved: without the dead letters that are lost.
  State state;
  std::vector<StoreDamage> state_damage;
  std::vector<Segment> segments;
  std::optional<Letters> letters;
  std::optional<Values> values;

  [[nodiscard]] std::vector<StoreDamage> damage() const;
};

/// Throws if the folder is no store or of a newer version, or for what only its owner can put
/// right, such as a segment of another store.
[[nodiscard]] Survey survey_store(Folder& folder);

// Its parts, in survey_segments.cpp and survey_state.cpp.

/// Adds the damaged segments, of which all before `synced` must be there. With `keeps_all`, whole
/// frames count even beyond that. Returns the sequence number after the last message.
std::uint64_t survey_segments(Folder& folder, Survey& survey, std::uint64_t synced, bool keeps_all);
/// The messages that no whole frame of it has.
[[nodiscard]] Ranges gaps_in(const Survey::Segment& segment);
/// Nothing if it is damaged. Throws for a newer version.
[[nodiscard]] std::optional<std::pair<SegmentHead, std::uint64_t>> whole_head(const File& segment);
/// Sets the state and its damage. Returns false if it had to be made anew from the other files.
bool survey_state(Folder& folder, Survey& survey);
/// Adds a frame to the last extent if it follows that in the file and in its messages.
void add_extent(std::vector<Survey::Extent>& extents, const FrameHead& head);
/// "message 7", "messages 1 to 3 and 7", and only the first few of many.
[[nodiscard]] std::string name_messages(const Ranges& sequences);

}  // namespace towpath::store
