#include "protocol/inspection.hpp"

#include "protocol/stats_wire.hpp"

namespace towpath::protocol {

std::uint64_t Inspection::ask() {
  Survey& survey = surveys_[++last_id_];
  for (const auto& [epoch, peer] : peers_) {
    if (!peer.session->is_open()) continue;
    ControlWriter& control = peer.session->control();
    control.add(wire::CreateStatsRequest(control.builder(), last_id_));
    survey.awaited.insert(epoch);
  }
  return last_id_;
}

void Inspection::on_start(Session& session) {
  if (!session.is_self()) peers_.emplace(session.epoch(), Link{&session, session.new_lane()});
}

Status Inspection::on_op(Session& session, const wire::Op& op) {
  if (const wire::StatsRequest* request = op.body_as_StatsRequest()) {
    if (session.is_self()) return {};
    if (session.bytes_in(peers_.at(session.epoch()).lane) > max_control_bytes) {
      return violation("it asks for statistics faster than it reads them");
    }
    answer(session, request->id());
  } else if (const wire::StatsReply* reply = op.body_as_StatsReply()) {
    const auto survey = surveys_.find(reply->id());
    if (survey == surveys_.end() || survey->second.awaited.erase(session.epoch()) == 0) return {};
    Result<Stats> stats = decode_stats(bytes_of(reply->stats()));
    if (!stats) return stats.error();
    survey->second.answers.push_back(std::move(*stats));
  }
  return {};
}

void Inspection::answer(Session& session, std::uint64_t id) {
  if (!snapshot_) {
    const Stats whole = own_stats_();
    snapshot_ = {encode_stats(whole), encode_stats({.name = whole.name, .id = whole.id})};
    forget_.soon();
  }
  SharedBytes stats = snapshot_->whole;
  // Too much for the asker to take: the name alone still says who answered.
  if (stats.size() + 1024 > std::max(session.peer().max_message_bytes, largest_whole_body) ||
      stats.size() + 1024 > max_control_bytes) {
    stats = snapshot_->name_only;
  }
  session.send_op(peers_.at(session.epoch()).lane, [&](flatbuffers::FlatBufferBuilder& builder) {
    return wire::CreateStatsReply(
        builder, id,
        builder.CreateVector(reinterpret_cast<const std::uint8_t*>(stats.data()), stats.size()));
  });
}

void Inspection::on_end(Session& session, const Error& /*why*/) {
  peers_.erase(session.epoch());
  for (auto& [id, survey] : surveys_) survey.awaited.erase(session.epoch());
}

}  // namespace towpath::protocol
