#pragma once

#include <map>
#include <set>

#include "simulation/seeds.hpp"
#include "store/disk.hpp"

namespace towpath::simulation {

/// One folder on a disk that does the worst that a real one may. A power cut keeps any of the
/// sectors and names that were not synced, in no order. A failed sync forgets what was dirty, which
/// reads back all the same until the power is cut.
class Disk {
 public:
  /// Thrown where the process dies. It is no `std::exception`, so the store cannot catch it.
  struct Crash {};

  explicit Disk(Random& random) : random_{random} {}

  [[nodiscard]] std::unique_ptr<store::Folder> open();
  void cut_power();
  /// The bytes of a file as a process sees them, to be damaged.
  [[nodiscard]] Bytes& contents(const std::string& name) { return names_.at(name)->live; }

  /// The change that brings this to 0 throws `Crash`, a write when it is partly done. 0 for never.
  std::size_t steps_to_crash = 0;
  /// The chance that a write or a sync fails.
  double failure = 0;
  /// The chance that there is no descriptor to open a file with.
  double starvation = 0;
  std::size_t capacity = SIZE_MAX;
  /// Syncs of files whose names hold this do nothing; "/" stands for the folder.
  std::string ignores_syncs_of;

 private:
  class OpenFile;
  class OpenFolder;
  struct Inode {
    Bytes live;
    Bytes durable;
    std::set<std::size_t> dirty;  // sectors
    bool is_mapped = false;
  };
  using Names = std::map<std::string, std::shared_ptr<Inode>>;
  /// Makes or removes a name, or does both at once.
  struct Renaming {
    std::string from;
    std::string to;
    std::shared_ptr<Inode> inode;
  };

  [[nodiscard]] bool dies_now();
  void take_descriptor();
  [[nodiscard]] std::size_t room() const;
  void rename(Renaming renaming);
  static void apply(const Renaming& renaming, Names& names);

  Random& random_;
  Names names_;
  Names durable_names_;
  std::vector<Renaming> unsynced_;
};

}  // namespace towpath::simulation
