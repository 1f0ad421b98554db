#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/session/node.hpp"
#include "protocol/topics/publisher_table.hpp"

namespace towpath::protocol {

/// Lets buses ask each other for their statistics, and to forget groups.
class Inspection final : public Service {
 public:
  struct Survey {
    /// The epochs of the sessions that have neither answered nor ended.
    std::set<std::uint32_t> awaited;
    std::vector<Stats> answers;
    /// From a peer that would not give its statistics.
    std::optional<Error> refusal;
    std::vector<Forgotten> forgotten;
  };

  Inspection(Node& node, PublisherTable& publishers, Function<Stats()> own_stats)
      : node_{node},
        publishers_{publishers},
        own_stats_{std::move(own_stats)},
        forget_{node.timers(), [this] { snapshot_.reset(); }} {
    node.add(*this);
  }

  /// Each asks every peer. The survey is kept until `take`.
  [[nodiscard]] std::uint64_t ask();
  [[nodiscard]] std::uint64_t ask_to_forget(std::string_view pattern, std::string_view group);
  [[nodiscard]] bool is_complete(std::uint64_t id) const { return surveys_.at(id).awaited.empty(); }
  [[nodiscard]] Survey take(std::uint64_t id) { return std::move(surveys_.extract(id).mapped()); }

  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  void on_end(Session& session, const Error& why) override;

 private:
  struct Link {
    Session* session;
    LaneId lane;
  };

  struct Snapshot {
    SharedBytes whole;
    SharedBytes name_only;
  };

  void answer(Session& session, std::uint64_t id);
  void answer(Session& session, const wire::Forget& forget);
  /// Null unless that survey awaited this session, which it then no longer does.
  Survey* answered(std::uint64_t id, const Session& session);

  Node& node_;
  PublisherTable& publishers_;
  Function<Stats()> own_stats_;
  /// Taken once a step, however often peers ask.
  std::optional<Snapshot> snapshot_;
  Timer forget_;
  std::map<std::uint32_t, Link> peers_;  // by epoch
  std::map<std::uint64_t, Survey> surveys_;
  std::uint64_t last_id_ = 0;
};

}  // namespace towpath::protocol
