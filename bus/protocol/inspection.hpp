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
    /// The ids of the buses in `answers`.
    std::set<std::uint64_t> answered;
    /// From a peer that would not give its statistics.
    std::optional<Error> refusal;
    std::vector<Forgotten> forgotten;
  };

  /// A relay, which takes the questions that their askers have the right to, and answers later.
  class Proxy {
   public:
    virtual ~Proxy() = default;
    virtual Status on_stats_request(Session& from, std::uint64_t id) = 0;
    virtual Status on_forget(Session& from, const wire::Forget& forget) = 0;
  };

  Inspection(Node& node, PublisherTable& publishers, Function<Stats()> own_stats)
      : node_{node},
        publishers_{publishers},
        own_stats_{std::move(own_stats)},
        forget_{node.timers(), [this] { snapshot_.reset(); }} {
    node.add(*this);
  }

  /// Each asks every peer but `except`. The survey is kept until `take`.
  [[nodiscard]] std::uint64_t ask(const Session* except = nullptr);
  [[nodiscard]] std::uint64_t ask_to_forget(std::string_view pattern, std::string_view group,
                                            const Session* except = nullptr);
  [[nodiscard]] bool is_complete(std::uint64_t id) const { return surveys_.at(id).awaited.empty(); }
  [[nodiscard]] Survey take(std::uint64_t id) { return std::move(surveys_.extract(id).mapped()); }

  // For a proxy.

  void set_proxy(Proxy* proxy) noexcept { proxy_ = proxy; }
  /// Goes on without the answers of the peers that `is_late` holds for.
  void stop_awaiting(std::uint64_t id, Function<bool(const Session&)> is_late);
  [[nodiscard]] std::vector<Forgotten> forget_here(std::string_view pattern,
                                                   const std::string& group) {
    return publishers_.forget_group(pattern, group);
  }
  /// Answers with this bus's statistics, and those of the buses `beyond` it.
  void tell_stats(Session& session, std::uint64_t id, const std::vector<Stats>& beyond = {});
  void tell_forgotten(Session& session, std::uint64_t id, const std::vector<Forgotten>& answers);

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

  Status answer(Session& session, std::uint64_t id);
  Status take_stats(Survey& survey, const wire::StatsReply& reply) const;
  Status answer(Session& session, const wire::Forget& forget);
  /// Null unless that survey awaited this session, which it then no longer does.
  Survey* answered(std::uint64_t id, const Session& session);

  Node& node_;
  PublisherTable& publishers_;
  Function<Stats()> own_stats_;
  Proxy* proxy_ = nullptr;
  /// Taken once a step, however often peers ask.
  std::optional<Snapshot> snapshot_;
  Timer forget_;
  std::map<std::uint32_t, Link> peers_;  // by epoch
  std::map<std::uint64_t, Survey> surveys_;
  std::uint64_t last_id_ = 0;
};

}  // namespace towpath::protocol
