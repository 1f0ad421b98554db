#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace towpath {
class Bus;
}

namespace towpath::protocol {
class KnownGroups;
}

namespace towpath::detail {

class Engine;

/// For a library that makes publishers as their topics turn up. While this exists, the bus notes
/// each group that subscribes within `pattern`, until `Bus::forget_group`. It may outlive the bus.
///
/// Shared builds export it, so it names nothing of the engine's.
class GroupMemory {
 public:
  /// `required` are the publishers' `required_groups`.
  GroupMemory(Bus& bus, std::string pattern, std::vector<std::string> required);
  ~GroupMemory();
  GroupMemory(const GroupMemory&) = delete;
  GroupMemory& operator=(const GroupMemory&) = delete;

  /// Has a publisher that has sent nothing yet wait for those groups, as if it had met them.
  void introduce_to(const std::string& topic, std::uint64_t publisher) const;

 private:
  std::shared_ptr<Engine> engine_;
  std::unique_ptr<protocol::KnownGroups> groups_;  // guarded by the bus's lock
};

}  // namespace towpath::detail
