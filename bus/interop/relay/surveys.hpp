#pragma once

#include <list>

#include "interop/relay/subscriptions.hpp"
#include "protocol/inspection.hpp"

namespace towpath::relaying {

/// Puts each neighbour's questions to all the others, and answers with what they said.
class Surveys final : public protocol::Inspection::Proxy {
 public:
  Surveys(Node& node, protocol::Inspection& inspection, const Neighbours& neighbours,
          Subscriptions& subscriptions)
      : node_{node},
        inspection_{inspection},
        neighbours_{neighbours},
        subscriptions_{subscriptions} {}

  Status on_stats_request(Session& from, std::uint64_t id) override;
  Status on_forget(Session& from, const wire::Forget& forget) override;
  /// Some survey may be complete.
  void on_answer() {
    if (!questions_.empty()) review_.at_end_of_step();
  }
  void on_end(const Session& session);
  void stop();

 private:
  struct Question {
    Session* from = nullptr;
    std::uint64_t their_id = 0;
    std::uint64_t survey = 0;
    bool is_for_stats = false;
    /// When peers that have not answered are left out.
    Time due = Time::max();
    std::vector<Forgotten> forgotten_here = {};
  };

  [[nodiscard]] Status check_room(const Session& from) const;
  void review();

  Node& node_;
  protocol::Inspection& inspection_;
  const Neighbours& neighbours_;
  Subscriptions& subscriptions_;
  std::list<Question> questions_;
  protocol::Timer review_{node_.timers(), [this] { review(); }};
};

}  // namespace towpath::relaying
