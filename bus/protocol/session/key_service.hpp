#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "protocol/session/node.hpp"

namespace towpath::protocol {

/// Tells peers of their rights, and of this bus's next key. Add it to a node before any other
/// service, so that a peer knows its rights by the time it learns of topics and methods.
///
/// A session belongs to the key that opened it, since anyone can claim a bus's id. So a bus names
/// its next key within the session, where only the present key can speak, before it uses it.
class KeyService final : public Service {
 public:
  explicit KeyService(Node& node) : node_{node} { node.add(*this); }

  /// Asks every peer on encrypted links, now or until `conclude`, whether it would take `next_key`.
  void propose(std::string next_key);
  [[nodiscard]] bool is_proposing() const noexcept { return !next_key_.empty(); }
  [[nodiscard]] bool has_all_answers() const;
  /// Whether the key may be used. If not, the peers are told to expect it no more. `waited` is how
  /// the wait for their answers ended.
  Status conclude(const Status& waited);

  void on_start(Session& session) override;
  Status on_op(Session& session, const wire::Op& op) override;
  void on_end(Session& session, const Error& why) override;

 private:
  void ask(Session& session);
  [[nodiscard]] std::string names_of(const std::set<std::uint32_t>& epochs) const;

  Node& node_;
  std::map<std::uint32_t, Session*> sessions_;  // those that can be asked, by epoch
  std::string next_key_;
  std::uint32_t proposal_ = 0;
  std::set<std::uint32_t> awaited_;
  std::set<std::uint32_t> refusing_;
};

}  // namespace towpath::protocol
