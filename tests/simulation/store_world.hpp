#pragma once

#include <towpath/bus/topic_options.hpp>

#include "simulation/disk.hpp"
#include "simulation/network.hpp"

// A producer with a store on a simulated disk, its consumers, and what their users know.

namespace towpath::simulation {

struct StoreWorld {
  struct Message {
    /// Differs between two that had one sequence number, of which the first was lost unconfirmed.
    std::uint64_t tag = 0;
    std::size_t size = 0;
    std::string key;

    [[nodiscard]] Bytes payload() const;
  };
  /// A group, or the subscription without one.
  struct Reader {
    std::set<std::uint64_t> handled;
    std::set<std::uint64_t> unmarked;
    std::set<std::uint64_t> rejected;
    std::uint64_t missed = 0;
  };

  explicit StoreWorld(std::uint64_t seed) : disk_random{~seed}, network{seed} {}
  ~StoreWorld() { is_calm = true; }
  StoreWorld(const StoreWorld&) = delete;
  StoreWorld& operator=(const StoreWorld&) = delete;

  Random disk_random;
  Disk disk{disk_random};
  PublisherOptions options;
  std::size_t total = 0;
  /// Until then processes die, disks fail and handlers reject.
  bool is_calm = false;

  /// By sequence number, from 1.
  std::vector<Message> sent;
  /// How many a restart must find: those whose send returned, or after a power cut were confirmed.
  std::uint64_t safe = 0;
  std::uint64_t confirmed = 0;
  /// The highest that any consumer was given.
  std::uint64_t seen = 0;
  std::uint64_t id = 0;
  std::map<std::string, Reader> readers;
  bool has_finished = false;
  /// Last, since its processes use the rest.
  Network network;
};

[[nodiscard]] std::unique_ptr<Application> make_stored_producer(StoreWorld& world,
                                                                Process& process);
/// `group` may be empty.
[[nodiscard]] std::unique_ptr<Application> make_store_consumer(StoreWorld& world, Process& process,
                                                               const std::string& group);

/// Throws if a promise is broken. `ignores_syncs_of` is for the disk, to show that this can happen.
void simulate_store(std::uint64_t seed, const std::string& ignores_syncs_of = {});

}  // namespace towpath::simulation
