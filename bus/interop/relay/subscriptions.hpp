#pragma once

#include <map>
#include <string>
#include <towpath/bus/stats.hpp>

#include "interop/relay/neighbours.hpp"

namespace towpath::relaying {

/// Whether `topic` matches the pattern and, if there are any, one of those `within` it.
[[nodiscard]] bool takes(std::string_view pattern, const std::vector<std::string>& within,
                         std::string_view topic);

/// A group that the relay has met, and has not been told to forget.
struct KnownGroup {
  std::string name;
  std::string pattern;
  std::vector<std::string> within;
  protocol::TypeRef type;

  bool operator==(const KnownGroup&) const = default;
};

/// A neighbour's subscription, as the relay announces it to the others.
struct Mirror {
  std::uint32_t number = 0;
  /// Null for a vacancy of this relay's own.
  Session* from = nullptr;
  std::uint32_t their_number = 0;
  /// The subscription's own bus, and its number there.
  protocol::Peer owner = {};
  std::uint32_t own_number = 0;

  std::string pattern = {};
  std::string group = {};
  wire::Mode mode = wire::Mode::reliable;
  protocol::TypeRef type = {};
  wire::From start = wire::From::usual;
  std::uint64_t start_us = 0;
  /// If rights narrow its pattern: it gets only the topics that match one of these.
  std::vector<std::string> within = {};
  /// It stands for a group that has no member, and is sent nothing.
  bool is_vacancy = false;
  bool is_leaving = false;

  [[nodiscard]] bool takes(std::string_view topic) const {
    return relaying::takes(pattern, within, topic);
  }
};

/// Announces each neighbour's subscriptions to all the others, one for one. So publishers see every
/// member of a group, and all that they and subscribers promise each other holds through the relay.
///
/// When a group's last member goes, a *vacancy* takes its place, so that publishers which start
/// later wait for the group too.
class Subscriptions {
 public:
  /// With `has_store` it announces only to other relays.
  Subscriptions(Node& node, const Neighbours& neighbours, bool has_store)
      : node_{node}, neighbours_{neighbours}, has_store_{has_store} {}

  void announce_all(Session& to) const;
  Status on_subscribe(Session& from, const wire::Subscribe& subscribe);
  void on_leave(const Session& from, std::uint32_t number);
  void on_mismatch(const Session& from, const wire::Mismatch& mismatch) const;
  /// `loss` is null if it has unsubscribed.
  void remove(const Mirror& mirror, const Loss* loss);
  /// Gives up the group's vacancies whose patterns lie within this one, and returns those.
  std::vector<std::string> forget_group(std::string_view pattern, std::string_view group);

  /// Each is null if it has gone.
  [[nodiscard]] const Mirror* find(std::uint32_t number) const;
  [[nodiscard]] const Mirror* find(const Session& from, std::uint32_t their_number) const;
  [[nodiscard]] const Mirror* first_of(const Session& from) const;

  template <typename Visit>
  void for_each_group(Visit visit) const {
    for (const auto& [key, group] : groups_) visit(group.known);
  }

  /// Adds what no other bus tells of: the vacancies, and the subscriptions of neighbours that give
  /// the relay no statistics, as far as it may serve them.
  void add_stats(Stats& stats) const;

 private:
  /// A group's name, and its pattern.
  using GroupKey = std::pair<std::string, std::string>;
  struct Group {
    KnownGroup known = {};
    /// Its mirrors, other than the relay's own vacancy.
    std::size_t mirrors = 0;
    std::uint32_t vacancy = 0;
  };

  /// The parts of its pattern that it has the right to, here and at every relay before.
  [[nodiscard]] std::vector<std::string> permitted_parts(Session& from,
                                                         const wire::Subscribe& subscribe);
  const Mirror& add(Mirror mirror);
  void add_vacancy(Group& group);
  void withdraw(std::uint32_t number, const Loss* loss);
  [[nodiscard]] bool is_for(const Mirror& mirror, const Session& to) const;
  static void announce(const Mirror& mirror, Session& to);
  /// Announces it, or says why that cannot be done.
  void offer(const Mirror& mirror, Session& to) const;
  /// Visits the neighbours that are told of a mirror.
  template <typename Visit>
  void for_each_told(const Mirror& mirror, Visit visit) const {
    neighbours_.for_each_served(mirror.from, [&](Session& to) {
      if (is_told(to)) visit(to);
    });
  }
  [[nodiscard]] bool is_told(const Session& to) const {
    return !has_store_ || to.has(protocol::feature_between_relays);
  }

  Node& node_;
  const Neighbours& neighbours_;
  bool has_store_;
  Numbering numbering_;
  std::map<std::uint32_t, Mirror> mirrors_;
  std::map<Theirs, Mirror*> theirs_;
  std::map<GroupKey, Group> groups_;
};

}  // namespace towpath::relaying
