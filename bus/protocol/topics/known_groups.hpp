#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "protocol/session/session.hpp"

namespace towpath::protocol {

class PublisherState;

/// Whether some topic matches both patterns.
[[nodiscard]] bool have_common_topic(std::string_view one, std::string_view other) noexcept;

/// The groups that have subscribed within a pattern, for publishers that start while they have no
/// member. Each is known until it is forgotten.
class KnownGroups {
 public:
  /// What a member has asked for, and what it and this bus had a right to.
  struct Wish {
    std::string group;
    std::string pattern;
    /// If there are any, it takes only the topics that match one of these too.
    std::vector<std::string> within;
    TypeRef type;
    std::string peer_key;
    Limits peer_limits;
    Limits own_limits;
  };

  /// `required` are the publishers' `required_groups`, which may be forgotten too.
  KnownGroups(std::string pattern, std::vector<std::string> required)
      : pattern_{std::move(pattern)}, required_{std::move(required)} {}

  /// False if there is no room for it.
  [[nodiscard]] bool add(const Wish& wish);
  /// For the topics that match `pattern`, until the group subscribes again. False if it was known
  /// for none of them.
  bool forget(std::string_view pattern, const std::string& group);
  /// Has a new publisher wait for the groups that would match it, and not for forgotten ones.
  void introduce_to(PublisherState& publisher);

 private:
  struct Entry {
    Wish wish;
    /// The last type that it was checked against. Comparing schemas is slow, and topics share them.
    TypeRef checked = {};
    bool can_read = false;
  };
  /// The pattern's stem first. Members that differ in type or rights have an entry each.
  using Key = std::tuple<std::string, std::string, std::string, std::vector<std::string>,
                         const WireType*, std::string>;

  [[nodiscard]] bool is_forgotten(const std::string& group, std::string_view pattern) const;
  [[nodiscard]] static bool takes(Entry& entry, const PublisherState& publisher);

  std::string pattern_;
  std::vector<std::string> required_;
  std::map<Key, Entry> entries_;
  /// By group, the patterns for which it was forgotten while it stays known or required for others.
  std::map<std::string, std::set<std::string>> forgotten_;
};

}  // namespace towpath::protocol
