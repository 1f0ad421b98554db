// How a connection becomes a link of a session, and stops being one.
#include <fmt/core.h>

#include <limits>

#include "protocol/session/node.hpp"

namespace towpath::protocol {

void Node::on_link_up(LinkId id, bool is_dialled, std::string address, std::string key) {
  links_[id] = {.is_dialled = is_dialled,
                .address = std::move(address),
                .key = std::move(key),
                .since = now()};
  watch_strangers();
  if (is_dialled) send_hello(id);
}

void Node::on_link_down(LinkId id) {
  if (const auto link = links_.find(id); link != links_.end()) {
    unbind(id, link->second);
    links_.erase(link);
  }
}

bool Node::has_answer_from(const std::string& address) const {
  return std::ranges::any_of(links_, [&](const auto& entry) {
    const Link& link = entry.second;
    if (!link.is_dialled || link.address != address) return false;
    if (link.state != Link::State::bound) return link.state == Link::State::to_self;
    const Session& session = *sessions_.at(link.peer);
    return session.is_open() && !session.is_in_doubt();
  });
}

void Node::on_frame(LinkId id, const Result<Frame>& frame) {
  if (const auto link = links_.find(id); link != links_.end()) route(id, link->second, frame);

  // Only after it has been heard, so that strangers cannot keep out a bus that says hello.
  if (links_.size() - bound_links_ <= max_strangers) return;
  const auto link = links_.find(id);
  if (link == links_.end() || link->second.is_dialled) return;
  if (link->second.state == Link::State::bound) return;
  links_.erase(link);
  driver_.drop(id);
}

void Node::route(LinkId id, Link& link, const Result<Frame>& frame) {
  if (link.state == Link::State::ignored || link.state == Link::State::to_self) return;
  if (!frame) {
    on_bad_frame(id, link, frame.error());
    return;
  }

  const bool is_bound = link.state == Link::State::bound;
  switch (frame->header.type) {
    case FrameType::hello:
      if (!is_bound) on_hello(id, link, *frame);
      break;
    case FrameType::reset:
      on_reset(id, link, *frame);
      break;
    case FrameType::session:
    case FrameType::piece:
      if (is_bound) {
        on_session_frame(id, *sessions_.at(link.peer), *frame);
      } else {
        reset(id, {Errc::not_found, "this connection has no session"});
      }
      break;
  }
}

void Node::on_bad_frame(LinkId id, Link& link, const Error& error) {
  raise(
      {.kind = Event::Kind::refused,
       .peer = link.address,
       .cause = error.code(),
       .message = fmt::format("gave up a connection with {}: {}", link.address, error.message())});
  if (link.state == Link::State::bound || error.code() == Errc::corrupt) {
    reset(id, error);  // the next link resends what was damaged
  } else {
    hang_up(id, link);
  }
}

void Node::send_hello(LinkId id) {
  const auto timeout = std::min<std::int64_t>(
      std::chrono::duration_cast<std::chrono::milliseconds>(config_.peer_timeout).count(),
      std::numeric_limits<std::uint32_t>::max());
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(wire::CreateHello(builder, version, oldest_version, config_.features, config_.id,
                                   builder.CreateString(config_.name),
                                   static_cast<std::uint32_t>(timeout),
                                   static_cast<std::uint32_t>(config_.max_message_bytes)));
  driver_.send(id, make_frame({.type = FrameType::hello}, finished_bytes(builder)));
}

Result<Peer> Node::admit(const Link& link, const Frame& frame) const {
  const auto* hello =
      frame.content.size() <= max_hello_bytes ? verified_root<wire::Hello>(frame.content) : nullptr;
  if (hello == nullptr || hello->identity() == 0) {
    return Error{Errc::refused, "its hello is malformed"};
  }
  if (hello->oldest_version() > version || hello->version() < oldest_version) {
    return Error{Errc::refused,
                 fmt::format("protocol versions {} to {} and {} to {} have none in common; "
                             "upgrade the older side",
                             hello->oldest_version(), hello->version(), oldest_version, version)};
  }
  // It may have been revoked since its handshake.
  if (!link.key.empty() && !driver_.accepts(link.key, link.is_dialled))
    return key_revoked(link.key);
  if (const auto known = sessions_.find(hello->identity()); known != sessions_.end()) {
    const Peer& peer = known->second->peer();
    const bool is_next = !link.key.empty() && link.key == peer.next_key;
    if (!known->second->is_self() && peer.key != link.key && !is_next) {
      return Error{Errc::refused, "a session can be resumed only with the key that opened it"};
    }
  } else if (is_leaving_) {
    return Error{Errc::closed, "the bus is closing"};
  } else if (sessions_.size() > config_.max_peers) {  // one of them is with itself
    return Error{Errc::refused, fmt::format("{} already has {} peers; raise BusOptions::max_peers",
                                            config_.name, config_.max_peers)};
  }
  const std::string_view name = text_of(hello->name()).substr(0, max_name_bytes);
  if (!sessions_.contains(hello->identity())) {
    for (const Service* service : services_) {
      if (const Status taken = service->admit(hello->identity(), name); !taken)
        return taken.error();
    }
  }
  const Duration timeout = std::chrono::milliseconds{hello->timeout_ms()};
  return Peer{.id = hello->identity(),
              .name = name.empty() ? link.address : std::string{name},
              .address = link.address,
              .key = link.key,
              .timeout = std::max(timeout, shortest_timeout),
              .max_message_bytes = hello->max_message_bytes(),
              .features = hello->features() & config_.features,
              .limits = limits_for(link.key)};
}

void Node::on_hello(LinkId id, Link& link, const Frame& frame) {
  Result<Peer> peer = admit(link, frame);
  if (!peer) {
    if (peer.code() == Errc::refused) {
      raise({.kind = Event::Kind::refused,
             .peer = link.address,
             .cause = Errc::refused,
             .message = fmt::format("refused {}: {}", link.address, peer.error().message())});
    }
    reset(id, peer.error());
    return;
  }
  if (link.is_dialled) {
    driver_.confirm(id);
  } else {
    send_hello(id);
  }
  roll_call_.on_change();
  if (peer->id == config_.id) {
    link.state = Link::State::to_self;  // as when `connect_all` finds this bus among its replicas
    return;
  }

  follow_key(*peer);
  link.state = Link::State::bound;
  link.peer = peer->id;
  ++bound_links_;
  const auto known = sessions_.find(link.peer);
  Session& session = known != sessions_.end() ? *known->second : create_session(std::move(*peer));
  session.attach(id);
  if (const std::vector<LinkId> links = session.links(); links.size() > max_links_per_session) {
    reset(links.front(), {Errc::limit_exceeded, "the session has too many links"});
  }
}

void Node::on_reset(LinkId id, Link& link, const Frame& frame) {
  const auto* told = verified_root<wire::Reset>(frame.content);
  const Error why = told != nullptr ? error_of(told->code(), told->reason()) : Errc::failed;
  if (why.code() == Errc::refused) {
    raise({.kind = Event::Kind::refused,
           .peer = link.address,
           .cause = Errc::refused,
           .message = fmt::format("{} refused us: {}", link.address, why.message())});
  }
  Session* session = link.state == Link::State::bound ? sessions_.at(link.peer).get() : nullptr;
  hang_up(id, link);
  if (session != nullptr && frame.header.to_epoch == session->epoch() &&
      frame.header.from_epoch == session->peer_epoch()) {
    if (why.code() == Errc::peer_lost) session->expect_return();
    end(*session, {Errc::peer_lost, fmt::format("it ended the session ({})", why.message())});
  }
}

void Node::reset(LinkId id, const Error& why, const Session* ended) {
  ControlWriter writer;
  const auto reason = writer.reason(why);
  flatbuffers::FlatBufferBuilder& builder = writer.builder();
  builder.Finish(wire::CreateReset(builder, static_cast<std::uint8_t>(why.code()), reason));
  driver_.send(id, make_frame({.type = FrameType::reset,
                               .from_epoch = ended != nullptr ? ended->epoch() : 0,
                               .to_epoch = ended != nullptr ? ended->peer_epoch() : 0},
                              finished_bytes(builder)));
  hang_up(id, links_.at(id));
}

void Node::unbind(LinkId id, Link& link) {
  const bool was_bound = link.state == Link::State::bound;
  link.state = Link::State::ignored;
  link.since = now();
  watch_strangers();
  if (!was_bound) return;
  --bound_links_;
  sessions_.at(link.peer)->detach(id);
}

void Node::hang_up(LinkId id, Link& link) {
  unbind(id, link);
  links_.erase(id);
  driver_.drop(id);
}

void Node::watch_strangers() {
  if (sweep_.is_set()) return;
  sweep_due_ = now() + config_.peer_timeout / 4;
  sweep_.at(sweep_due_);
}

void Node::sweep_strangers() {
  // If this process stood still, their answers may be waiting unread.
  if (now() - sweep_due_ > config_.peer_timeout / 4) {
    for (auto& [id, link] : links_) link.since = now();
  }
  std::erase_if(links_, [&](const auto& entry) {
    const auto& [id, link] = entry;
    if (link.state == Link::State::bound || link.state == Link::State::to_self) return false;
    if (now() - link.since < config_.peer_timeout) {
      watch_strangers();
      return false;
    }
    if (link.state == Link::State::greeting && link.is_dialled) {
      raise(
          {.kind = Event::Kind::unreachable,
           .peer = link.address,
           .cause = Errc::unreachable,
           .message = fmt::format(
               "{} took the connection but does not answer; is it a Towpath bus?", link.address)});
    }
    driver_.drop(id);
    return true;
  });
}

}  // namespace towpath::protocol
