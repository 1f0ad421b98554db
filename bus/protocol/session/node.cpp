// The node's steps and its sessions' lives. Its links are in node_links.cpp.
#include "protocol/session/node.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace towpath::protocol {

Node::Node(NodeConfig config, Driver& driver, Time now)
    : config_{std::move(config)}, driver_{driver}, sweep_{timers_, [this] { sweep_strangers(); }} {
  timers_.advance(now);
}

void Node::start() {
  Session& self = create_session({.id = config_.id,
                                  .name = config_.name,
                                  .address = {},
                                  .key = {},
                                  .timeout = config_.peer_timeout,
                                  .max_message_bytes = config_.max_message_bytes,
                                  .features = config_.features});
  self.attach(self_link);
  self.start(self.epoch());
}

std::size_t Node::max_body_bytes() const noexcept {
  return std::max(config_.max_message_bytes, largest_whole_body);
}

void Node::advance(Time now) {
  const bool has_stood_still = now > timers_.next() && now - timers_.next() > longest_redial;
  timers_.advance(now);
  if (has_stood_still) roll_call_.on_stood_still();
}

void Node::poll() {
  for (;;) {
    timers_.run();
    if (!to_self_.empty()) {
      const Packet packet = std::move(to_self_.front());
      to_self_.pop_front();
      if (const auto self = sessions_.find(config_.id); self != sessions_.end()) {
        on_session_frame(self_link, *self->second, parse_frame(packet).value());
      }
    } else if (!dirty_.empty()) {
      Session& session = *dirty_.front();
      dirty_.pop_front();
      session.flush();
    } else {
      retired_.clear();
      return;
    }
  }
}

void Node::transmit(LinkId link, const Packet& packet) {
  if (link == self_link) {
    add_checksum(packet);
    to_self_.push_back(packet);
  } else {
    driver_.send(link, packet);
  }
}

// Each side numbers its sessions upwards. A higher number from the peer means that it has given up
// the session that we know; a frame addressed to another number of ours is from one we gave up.
void Node::on_session_frame(LinkId id, Session& known, const Frame& frame) {
  const FrameHeader& header = frame.header;
  if (header.from_epoch == 0 || header.from_epoch < known.peer_epoch()) return;
  const bool is_renewed = known.is_started() && header.from_epoch > known.peer_epoch();
  if (is_renewed && is_leaving_) {
    // It has taken our goodbye, and a link that was still being greeted has outrun the answer.
    end(known, Errc::closed);
    return;
  }
  Session& session = is_renewed ? replace(known, header) : known;
  if (header.to_epoch != 0 && header.to_epoch != session.epoch()) return;
  if (!session.is_started()) session.start(header.from_epoch);
  if (header.to_epoch == 0) return;

  if (const Status received = session.receive(id, frame); received.code() == Errc::corrupt) {
    reset(id, received.error());
  } else if (!received) {
    end(session, received.error());
  } else if (session.has_parted()) {
    session.beat();
    // The links stay open, so that this last acknowledgement gets out.
    for (const LinkId link : session.links()) unbind(link, links_.at(link));
    retire(session, {Errc::closed, "it said goodbye"});
  }
}

Session& Node::create_session(Peer peer) {
  std::unique_ptr<Session>& slot = sessions_[peer.id];
  slot = std::make_unique<Session>(*this, std::move(peer), ++last_epoch_);
  return *slot;
}

Session& Node::replace(Session& session, const FrameHeader& news) {
  session.expect_return();
  retire(session, {Errc::peer_lost, "it had given up the session"});
  Session& fresh = create_session(session.peer());
  // An offer is answered, never met with another: that would make the peer give up its new session
  // in turn if a stale frame had started it, and so on for ever.
  if (news.to_epoch == 0) fresh.start(news.from_epoch);
  for (const LinkId link : session.links()) fresh.attach(link);
  return fresh;
}

void Node::announce_open(const Session& session) {
  if (session.is_self()) return;
  ++open_peers_;
  roll_call_.on_change();
  const Peer& peer = session.peer();
  raise({.kind = Event::Kind::peer_up,
         .peer = peer.name,
         .message = fmt::format("{} is up at {}", peer.name, peer.address)});
}

void Node::end(Session& session, const Error& why) {
  session.halt();
  for (const LinkId link : session.links()) {
    if (link != self_link) reset(link, why, &session);
  }
  retire(session, why);
}

void Node::retire(Session& session, const Error& why) {
  const Peer& peer = session.peer();
  session.halt();
  retired_.push_back(std::move(sessions_.extract(peer.id).mapped()));

  const bool has_left = why.code() == Errc::closed;
  const Error told = has_left
                         ? Error{Errc::closed, fmt::format("{} has left", peer.name)}
                         : Error{Errc::peer_lost, fmt::format("{} at {} was lost: {}", peer.name,
                                                              peer.address, why.message())};
  if (session.is_open() && !session.is_self()) --open_peers_;
  roll_call_.on_change();
  if ((session.is_open() || why.code() == Errc::protocol_error) && !session.is_self()) {
    raise({.kind = has_left ? Event::Kind::peer_left : Event::Kind::peer_lost,
           .peer = peer.name,
           .cause = has_left ? Errc::ok : why.code(),
           .message = told.message()});
  }
  if (!session.is_started()) return;
  for (Service* service : services_) service->on_end(session, told);
}

std::vector<std::uint32_t> Node::part(const std::vector<Session*>& sessions) {
  std::vector<std::uint32_t> epochs;
  for (Session* session : sessions) {
    if (session->is_started()) {
      session->say_goodbye();
      epochs.push_back(session->epoch());
    } else {
      end(*session, Errc::closed);
    }
  }
  return epochs;  // in no order
}

std::vector<std::uint32_t> Node::part_from(const std::vector<LinkId>& links) {
  const auto is_going = [&](LinkId link) { return std::ranges::find(links, link) != links.end(); };
  std::vector<Session*> going;
  for (const auto& [id, session] : sessions_) {
    const std::vector<LinkId> own = session->links();
    if (!own.empty() && std::ranges::all_of(own, is_going)) going.push_back(session.get());
  }
  return part(going);
}

std::vector<std::uint32_t> Node::part_from_all() {
  is_leaving_ = true;
  std::vector<Session*> going;
  for (const auto& [id, session] : sessions_) {
    if (!session->is_self()) going.push_back(session.get());
  }
  return part(going);
}

bool Node::has_any(const std::vector<std::uint32_t>& epochs) const {
  return std::ranges::any_of(sessions_, [&](const auto& entry) {
    return std::ranges::find(epochs, entry.second->epoch()) != epochs.end();
  });
}

void Node::abandon(const std::vector<std::uint32_t>& epochs) {
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    Session& session = *(next++)->second;
    if (std::ranges::find(epochs, session.epoch()) != epochs.end()) end(session, Errc::closed);
  }
}

void Node::stop() {
  is_leaving_ = true;
  while (!sessions_.empty()) end(*sessions_.begin()->second, Errc::closed);
  sweep_.cancel();
  buffers_.stop();
  roll_call_.stop();
}

bool Node::is_meeting_a_peer() const {
  return std::ranges::any_of(sessions_, [](const auto& entry) {
    const Session& session = *entry.second;
    return !session.is_open() || session.is_in_doubt();
  });
}

std::vector<PeerStats> Node::peer_stats() const {
  std::vector<PeerStats> peers;
  for (const auto& [id, session] : sessions_) {
    if (session->is_open() && !session->is_self()) peers.push_back(session->stats());
  }
  return peers;
}

}  // namespace towpath::protocol
