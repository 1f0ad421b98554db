#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <queue>
#include <vector>

#include "outline.hpp"
#include "reader.hpp"

namespace towpath::mcap {

/// Gives each channel's messages in the file's order, and merges the channels by time.
///
/// It reads ahead only while the outline says that something earlier is still to come, so a file
/// that is in order is read once. Segments that do not fit in memory are dropped and read again.
class Merger {
 public:
  /// It holds `budget_bytes` of segments that it is in the middle of, and a few that lie ahead.
  Merger(Reader& reader, Outline outline, std::size_t budget_bytes)
      : reader_{reader}, outline_{std::move(outline)}, budget_bytes_{budget_bytes} {}

  /// Nothing at the end. The data is valid until the next call. Damage is thrown after every
  /// message that stands before it. `wait` has started, and limits the reading ahead.
  std::optional<Message> next(const Wait& wait = {});

 private:
  struct Part;
  /// Parts that are in memory, the last used first.
  struct Shelf {
    std::list<Part*> parts;
    std::size_t bytes = 0;
  };
  /// A segment with messages that have not been given.
  struct Part {
    std::uint64_t offset = 0;
    std::size_t count = 0;
    std::size_t channels_left = 0;

    // While it is in memory.
    std::unique_ptr<Segment> segment = {};
    std::vector<std::size_t> following = {};  ///< Each message's next on its channel, or `count`.
    std::size_t bytes = 0;
    Shelf* shelf = nullptr;
    std::list<Part*>::iterator place = {};
  };
  /// A channel's next message in one part.
  struct Stop {
    std::shared_ptr<Part> part;
    std::size_t index;
    std::uint64_t time;
  };
  struct Head {
    std::uint64_t time;
    std::uint64_t offset;
    std::size_t index;
    std::uint16_t channel;

    auto operator<=>(const Head&) const = default;
  };

  void read_ahead();
  static std::map<std::uint16_t, std::size_t> load(Part& part, std::unique_ptr<Segment> segment);
  static void shelve(Part& part, Shelf& shelf, std::size_t most_bytes);
  static void unload(Part& part);
  void offer(std::uint16_t channel, const Stop& stop);

  Reader& reader_;
  Outline outline_;
  std::size_t budget_bytes_;
  bool has_read_all_ = false;
  Status failure_;

  Shelf ahead_;
  Shelf begun_;
  std::shared_ptr<Part> current_;
  std::map<std::uint16_t, std::deque<Stop>> stops_;
  // One for each channel that has stops: its first.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
};

}  // namespace towpath::mcap
