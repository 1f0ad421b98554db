#include "interop/relay/neighbours.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "protocol/wire/endian.hpp"

namespace towpath::relaying {
namespace {

constexpr std::size_t most_relays = 4096;
constexpr std::string_view closes_loop =
    "the link would close a loop of relays; remove one of its links";

}  // namespace

Result<protocol::TypeRef> shared_type(Node& node, const Session& from, std::uint32_t number) {
  const Result<protocol::TypeRef> type = from.their_type(number);
  return type ? node.types().intern(**type) : type;
}

flatbuffers::Offset<wire::Beyond> write_beyond(protocol::ControlWriter& control,
                                               const protocol::Peer& peer, std::uint32_t number) {
  const auto name = control.text(peer.name);
  return wire::CreateBeyond(control.builder(), peer.id, name, peer.features,
                            static_cast<std::uint32_t>(peer.max_message_bytes), number);
}

void Neighbours::add(Session& session) {
  if (!session.is_self()) tell(all_[session.epoch()] = {.session = &session});
}

void Neighbours::remove(const Session& session) {
  all_.erase(session.epoch());
  if (relays_.erase(session.epoch()) > 0) tell_all();
}

bool Neighbours::is_heard(const Session& session) const {
  const auto known = all_.find(session.epoch());
  return known != all_.end() && !known->second.refusal;
}

bool Neighbours::is_relay(const Session& session) const {
  return relays_.contains(session.epoch());
}

void Neighbours::on_relaying(Session& session, const wire::Relaying& relaying) {
  Neighbour& neighbour = all_.at(session.epoch());
  Side side{{session.peer().id}, protocol::is_calling(session, relaying)};
  if (const auto* relays = relaying.relays()) {
    if (relays->size() >= most_relays) {
      return refuse(neighbour, fmt::format("at most {} relays may be linked", most_relays));
    }
    for (std::uint32_t i = 0; i < relays->size(); ++i) {
      side.relays.insert(protocol::load<std::uint64_t>(
          reinterpret_cast<const std::byte*>(relays->Data()) + std::size_t{8} * i));
    }
  }
  const auto is_beyond = [&](std::uint64_t relay) { return side.relays.contains(relay); };

  // A relay that has restarted leads where its earlier session did, which is only waiting to end.
  for (const std::uint32_t epoch : relays_) {
    Neighbour& other = all_.at(epoch);
    if (&other == &neighbour || other.session->is_connected()) continue;
    if (std::ranges::any_of(other.theirs.relays, is_beyond)) {
      other.refusal = Error{Errc::peer_lost, "another relay has taken its place"};
      other.theirs = {};
    }
  }
  const Side ours = side_facing(neighbour);
  if (std::ranges::any_of(ours.relays, is_beyond)) {
    refuse(neighbour, closes_loop);
  } else {
    relays_.insert(session.epoch());
    neighbour.theirs = std::move(side);
    tell_all();
  }
}

void Neighbours::condemn(std::uint32_t epoch, Error why) {
  if (const auto known = all_.find(epoch); known != all_.end())
    known->second.refusal = std::move(why);
}

Error Neighbours::refusal(std::string_view name, std::string_view because) const {
  return {Errc::refused,
          fmt::format("relays {} and {} are not linked: {}", node_.config().name, name, because)};
}

// The end of its session raises the event.
void Neighbours::refuse(Neighbour& neighbour, std::string_view because) {
  neighbour.theirs = {};
  neighbour.refusal = refusal(neighbour.session->peer().name, because);
}

Status Neighbours::admit(std::uint64_t identity, std::string_view name) const {
  for (const std::uint32_t epoch : relays_) {
    const Neighbour& other = all_.at(epoch);
    if (!other.session->is_connected()) continue;
    if (other.theirs.relays.contains(identity)) return refusal(name, closes_loop);
  }
  return {};
}

void Neighbours::end_refused() {
  const auto is_refused = [](const auto& entry) { return entry.second.refusal.has_value(); };
  // Ending one removes it, and may change the others.
  for (auto next = std::ranges::find_if(all_, is_refused); next != all_.end();
       next = std::ranges::find_if(all_, is_refused)) {
    const Error why = next->second.refusal.value_or(Errc::refused);
    node_.end(*next->second.session, why);
  }
}

Neighbours::Side Neighbours::side_facing(const Neighbour& neighbour) const {
  Side side{{node_.config().id}, node_.roll_call().is_open_here()};
  for (const std::uint32_t epoch : relays_) {
    const Neighbour& other = all_.at(epoch);
    if (&other == &neighbour) continue;
    side.relays.insert(other.theirs.relays.begin(), other.theirs.relays.end());
    side.is_calling = side.is_calling || other.theirs.is_calling;
  }
  return side;
}

void Neighbours::tell_all() {
  for (auto& [epoch, neighbour] : all_) tell(neighbour);
}

void Neighbours::tell(Neighbour& neighbour) const {
  if (!neighbour.session->has(protocol::feature_relay)) return;
  Side side = side_facing(neighbour);
  if (side == neighbour.told) return;
  protocol::ControlWriter& control = neighbour.session->control();
  const std::vector<std::uint64_t> relays{side.relays.begin(), side.relays.end()};
  control.add(wire::CreateRelayingDirect(control.builder(), &relays, side.is_calling));
  neighbour.told = std::move(side);
}

std::vector<Session*> Neighbours::take_newly_served() {
  std::vector<Session*> sessions;
  for (auto& [epoch, neighbour] : all_) {
    if (neighbour.is_served) continue;
    neighbour.is_served =
        neighbour.session->has(protocol::feature_relay) || !side_facing(neighbour).is_calling;
    if (neighbour.is_served) sessions.push_back(neighbour.session);
  }
  return sessions;
}

}  // namespace towpath::relaying
