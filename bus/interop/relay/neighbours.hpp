#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "protocol/session/beyond.hpp"
#include "protocol/session/node.hpp"

namespace towpath::relaying {

using protocol::Loss;
using protocol::Node;
using protocol::Session;

/// What a neighbour has numbered: its session's epoch, and the number.
using Theirs = std::pair<std::uint32_t, std::uint32_t>;

/// Numbers what the relay passes on, apart from what its own bus numbers from 1.
class Numbering {
 public:
  template <typename InUse>
  [[nodiscard]] std::uint32_t next(const InUse& in_use) {
    do {
      last_ = (last_ + 1) | upper_half;
    } while (in_use.contains(last_));
    return last_;
  }

 private:
  static constexpr std::uint32_t upper_half = std::uint32_t{1} << 31;
  std::uint32_t last_ = 0;
};

/// The relay's own copy of a type that `from` has announced, which any session can announce in
/// turn.
Result<protocol::TypeRef> shared_type(Node& node, const Session& from, std::uint32_t number);

[[nodiscard]] flatbuffers::Offset<wire::Beyond> write_beyond(protocol::ControlWriter& control,
                                                             const protocol::Peer& peer,
                                                             std::uint32_t number = 0);

/// A relay's peers, and the relays beyond each.
///
/// Invariant: a neighbour hears that a relay is on this side before anything that came from that
/// relay. So a loop is found, and a link of it refused, before anything has been round it.
class Neighbours {
 public:
  explicit Neighbours(Node& node) : node_{node} {}

  /// Refuses a relay at its hello where that is certain already, so that it backs off.
  Status admit(std::uint64_t identity, std::string_view name) const;
  void add(Session& session);
  void remove(const Session& session);
  /// Refuses the session if it would close a loop, and condemns any whose place it takes.
  void on_relaying(Session& session, const wire::Relaying& relaying);
  void condemn(std::uint32_t epoch, Error why);
  /// Ends the sessions that were refused or condemned.
  void end_refused();
  /// Tells every neighbour what has changed on this side of it.
  void tell_all();

  /// Whether the session is known, and not about to be ended.
  [[nodiscard]] bool is_heard(const Session& session) const;
  [[nodiscard]] bool is_relay(const Session& session) const;
  /// Those that can be sent announcements from now on. A peer that cannot be told of a roll call
  /// gets none until that is over, so that its publishers hold their messages.
  [[nodiscard]] std::vector<Session*> take_newly_served();

  /// Visits those that are sent announcements, other than `except`.
  template <typename Visit>
  void for_each_served(const Session* except, Visit visit) const {
    for (const auto& [epoch, neighbour] : all_) {
      if (neighbour.is_served && neighbour.session != except) visit(*neighbour.session);
    }
  }

 private:
  /// The relays at one end of a link, and all that are linked to them.
  struct Side {
    std::set<std::uint64_t> relays;
    bool is_calling = false;
    bool operator==(const Side&) const = default;
  };
  struct Neighbour {
    Session* session = nullptr;
    Side theirs = {};
    Side told = {};
    bool is_served = false;
    std::optional<Error> refusal = {};
  };

  [[nodiscard]] Side side_facing(const Neighbour& neighbour) const;
  void tell(Neighbour& neighbour) const;
  [[nodiscard]] Error refusal(std::string_view name, std::string_view because) const;
  void refuse(Neighbour& neighbour, std::string_view because);

  Node& node_;
  std::map<std::uint32_t, Neighbour> all_;  // by epoch
  std::set<std::uint32_t> relays_;          // the epochs of those that are relays
};

}  // namespace towpath::relaying
