// What becomes of links and sessions when keys change.
#include <fmt/core.h>

#include <algorithm>

#include "protocol/session/node.hpp"

namespace towpath::protocol {

void Node::limit(const std::string& key, Limits limits) {
  if (limits) {
    config_.limits[key] = std::move(limits);
  } else {
    config_.limits.erase(key);
  }
}

Limits Node::limits_for(const std::string& key) const {
  const auto found = config_.limits.find(key);
  return found != config_.limits.end() ? found->second : nullptr;
}

Error Node::key_revoked(const std::string& key) {
  return {Errc::refused, fmt::format("the key {} has been revoked", key)};
}

bool Node::would_take(const Session& session, const std::string& key) const {
  if (key.empty()) return false;
  const std::vector<LinkId> links = session.links();
  if (links.empty()) return driver_.accepts(key, false) || driver_.accepts(key, true);
  return std::ranges::any_of(
      links, [&](LinkId id) { return driver_.accepts(key, links_.at(id).is_dialled); });
}

void Node::review_keys() {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    Session& session = *(next++)->second;
    const Peer& peer = session.peer();
    if (peer.key.empty()) continue;
    const bool is_taken = would_take(session, peer.key);
    // One that has just changed to its next key may not have dialled again yet.
    if (!is_taken && !would_take(session, peer.next_key)) {
      end(session, key_revoked(peer.key));
      continue;
    }
    for (const LinkId id : session.links()) {
      if (!driver_.accepts(peer.key, links_.at(id).is_dialled)) reset(id, key_revoked(peer.key));
    }
    if (is_taken && !is_same(peer.limits, limits_for(peer.key))) rekey(session, peer.key);
  }
}

bool Node::expect_key(Session& session, std::string key) {
  const bool is_known = would_take(session, key);
  if (is_known) driver_.expect_key(key);
  session.expect_key(is_known ? std::move(key) : "");
  return is_known;
}

void Node::rekey(Session& session, const std::string& key) {
  const Limits limits = limits_for(key);
  const bool has_same_rights = is_same(session.peer().limits, limits);
  session.set_key(key, limits);
  if (session.is_started()) {
    for (Service* service : services_) service->on_key(session);
  }
  if (has_same_rights) return;
  // Every match was made under the old rights, so the two ends make them all again.
  session.expect_return();
  end(session, {Errc::peer_lost, "the rights of its key have changed"});
}

void Node::follow_key(const Peer& peer) {
  const auto known = sessions_.find(peer.id);
  if (known == sessions_.end() || known->second->peer().key == peer.key) return;
  Session& session = *known->second;
  for (const LinkId id : session.links()) hang_up(id, links_.at(id));
  rekey(session, peer.key);
}

void Node::hang_up_encrypted_links() {
  std::vector<LinkId> encrypted;
  for (const auto& [id, link] : links_) {
    if (!link.key.empty()) encrypted.push_back(id);
  }
  for (const LinkId id : encrypted) hang_up(id, links_.at(id));
}

}  // namespace towpath::protocol
