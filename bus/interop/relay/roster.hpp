#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "protocol/topics/data_message.hpp"
#include "store/disk.hpp"

namespace towpath::relaying {

/// What carries a stream's end over a restart. Its lists are sorted. The members are part of a
/// file's format; a later version may add some at the end.
struct Roster {
  /// The publishers whose Stop is still to be delivered.
  std::vector<protocol::Source> finished = {};
  /// Those that are open, or were lost. 0 stands for lost ones that there was no room for.
  std::vector<protocol::Source> unfinished = {};
  /// Nothing more is to come.
  bool is_done = false;

  bool operator==(const Roster&) const = default;
};

/// Keeps a roster beside its store's folder: in one file, and while it is long, its latest changes
/// in a second. So a publisher costs about a page, however many there are.
class RosterFiles {
 public:
  RosterFiles(store::Folder& folder, const std::string& store_name)
      : folder_{&folder}, name_{store_name + ".roster"} {}

  /// Throws if either is damaged.
  void load();
  /// Throws, and may then be called again.
  void save(const Roster& roster);
  /// Empty if there is none.
  [[nodiscard]] const Roster& saved() const noexcept { return saved_; }

 private:
  /// The format of both.
  struct Block {
    /// Random for each first file, so that no changes to an earlier one pass for its own.
    std::uint64_t tag = 0;
    Roster roster = {};
  };

  [[nodiscard]] std::string changes_name() const { return name_ + "-changes"; }
  [[nodiscard]] Block read(const std::string& name) const;
  void write(const std::string& name, const Block& block);

  store::Folder* folder_;
  std::string name_;
  /// What the first file holds. Its tag is 0 if that is not known.
  Block whole_;
  Roster saved_;
};

}  // namespace towpath::relaying
