#include "protocol/inspection.hpp"

#include "protocol/wire/stats_wire.hpp"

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

std::uint64_t Inspection::ask_to_forget(std::string_view pattern, std::string_view group) {
  Survey& survey = surveys_[++last_id_];
  for (const auto& [epoch, peer] : peers_) {
    if (!peer.session->is_open()) continue;
    if (!peer.session->has(feature_delivery)) {
      survey.forgotten.push_back(
          {peer.session->peer().name, "",
           Error{Errc::refused,
                 "its release cannot be asked; there, group_timeout lets a group go"}});
      continue;
    }
    ControlWriter& control = peer.session->control();
    const auto pattern_text = control.text(pattern);
    const auto group_text = control.text(group);
    control.add(wire::CreateForget(control.builder(), last_id_, pattern_text, group_text));
    survey.awaited.insert(epoch);
  }
  return last_id_;
}

Inspection::Survey* Inspection::answered(std::uint64_t id, const Session& session) {
  const auto survey = surveys_.find(id);
  const bool was_awaited =
      survey != surveys_.end() && survey->second.awaited.erase(session.epoch()) == 1;
  return was_awaited ? &survey->second : nullptr;
}

void Inspection::on_start(Session& session) {
  if (!session.is_self()) peers_.emplace(session.epoch(), Link{&session, session.new_lane()});
}

Status Inspection::on_op(Session& session, const wire::Op& op) {
  const wire::StatsRequest* request = op.body_as_StatsRequest();
  const wire::Forget* forget = op.body_as_Forget();
  if (request != nullptr || forget != nullptr) {
    if (session.is_self()) return {};
    if (session.bytes_in(peers_.at(session.epoch()).lane) > max_control_bytes) {
      return violation("it asks for statistics faster than it reads them");
    }
    request != nullptr ? answer(session, request->id()) : answer(session, *forget);
  } else if (const wire::StatsReply* reply = op.body_as_StatsReply()) {
    Survey* survey = answered(reply->id(), session);
    if (survey == nullptr) return {};
    if (reply->refusal() != nullptr) {
      survey->refusal = error_of(static_cast<std::uint8_t>(Errc::refused), reply->refusal());
      return {};
    }
    Result<Stats> stats = decode_stats(bytes_of(reply->stats()));
    if (!stats) return stats.error();
    survey->answers.push_back(std::move(*stats));
  } else if (const wire::ForgetReply* forgot = op.body_as_ForgetReply()) {
    Survey* survey = answered(forgot->id(), session);
    if (survey == nullptr || forgot->answers() == nullptr) return {};
    if (forgot->answers()->size() > max_handles) return violation("it has too many publishers");
    for (const wire::Forgotten* one : *forgot->answers()) {
      survey->forgotten.push_back({session.peer().name,
                                   std::string{text_of(one->topic()).substr(0, max_name_bytes)},
                                   one->code() == 0 ? Result<std::uint64_t>{one->pending()}
                                                    : error_of(one->code(), one->reason())});
    }
  }
  return {};
}

void Inspection::answer(Session& session, const wire::Forget& forget) {
  const std::string pattern{text_of(forget.pattern()).substr(0, max_name_bytes)};
  const std::string group{text_of(forget.group()).substr(0, max_name_bytes)};
  const Status permitted = check_peer(node_, session, Right::forget, pattern);
  const std::vector<Forgotten> answers =
      permitted ? publishers_.forget_group(pattern, group)
                : std::vector<Forgotten>{{node_.config().name, pattern, permitted.error()}};
  session.send_op(peers_.at(session.epoch()).lane, [&](flatbuffers::FlatBufferBuilder& builder) {
    std::vector<flatbuffers::Offset<wire::Forgotten>> tables;
    tables.reserve(answers.size());
    for (const auto& [peer, topic, pending] : answers) {
      tables.push_back(wire::CreateForgottenDirect(
          builder, topic.c_str(), pending.value_or(0), static_cast<std::uint8_t>(pending.code()),
          pending ? nullptr : pending.error().message().c_str()));
    }
    return wire::CreateForgetReplyDirect(builder, forget.id(), &tables);
  });
}

void Inspection::answer(Session& session, std::uint64_t id) {
  if (!snapshot_) {
    const Stats whole = own_stats_();
    snapshot_ = {encode_stats(whole), encode_stats({.name = whole.name, .id = whole.id})};
    forget_.at_end_of_step();
  }
  const Status permitted = check_peer(node_, session, Right::stats, "");
  SharedBytes stats = permitted ? snapshot_->whole : snapshot_->name_only;
  // Too much for the asker to take: the name alone still says who answered.
  if (stats.size() + 1024 > std::max(session.peer().max_message_bytes, largest_whole_body) ||
      stats.size() + 1024 > max_control_bytes) {
    stats = snapshot_->name_only;
  }
  session.send_op(peers_.at(session.epoch()).lane, [&](flatbuffers::FlatBufferBuilder& builder) {
    const auto refusal = permitted ? 0 : builder.CreateString(permitted.error().message());
    return wire::CreateStatsReply(
        builder, id,
        builder.CreateVector(reinterpret_cast<const std::uint8_t*>(stats.data()), stats.size()),
        refusal);
  });
}

void Inspection::on_end(Session& session, const Error& /*why*/) {
  peers_.erase(session.epoch());
  for (auto& [id, survey] : surveys_) survey.awaited.erase(session.epoch());
}

}  // namespace towpath::protocol
