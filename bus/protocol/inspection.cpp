#include "protocol/inspection.hpp"

#include <algorithm>

#include "protocol/wire/stats_wire.hpp"

namespace towpath::protocol {

std::uint64_t Inspection::ask(const Session* except) {
  Survey& survey = surveys_[++last_id_];
  for (const auto& [epoch, peer] : peers_) {
    if (!peer.session->is_open() || peer.session == except) continue;
    ControlWriter& control = peer.session->control();
    control.add(wire::CreateStatsRequest(control.builder(), last_id_));
    survey.awaited.insert(epoch);
  }
  return last_id_;
}

std::uint64_t Inspection::ask_to_forget(std::string_view pattern, std::string_view group,
                                        const Session* except) {
  Survey& survey = surveys_[++last_id_];
  for (const auto& [epoch, peer] : peers_) {
    if (!peer.session->is_open() || peer.session == except) continue;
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

void Inspection::stop_awaiting(std::uint64_t id, Function<bool(const Session&)> is_late) {
  std::erase_if(surveys_.at(id).awaited,
                [&](std::uint32_t epoch) { return is_late(*peers_.at(epoch).session); });
}

Status Inspection::take_stats(Survey& survey, const wire::StatsReply& reply) const {
  Result<Stats> stats = decode_stats(bytes_of(reply.stats()));
  if (!stats) return stats.error();
  // Two relays may both tell of a bus, and of this one.
  if (stats->id != node_.config().id && survey.answered.insert(stats->id).second) {
    survey.answers.push_back(std::move(*stats));
  }
  return {};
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
    return request != nullptr ? answer(session, request->id()) : answer(session, *forget);
  }
  if (const wire::StatsReply* reply = op.body_as_StatsReply()) {
    Survey* survey = answered(reply->id(), session);
    if (survey == nullptr) return {};
    if (reply->refusal() != nullptr) {
      survey->refusal = error_of(static_cast<std::uint8_t>(Errc::refused), reply->refusal());
      return {};
    }
    Status taken = take_stats(*survey, *reply);
    std::size_t bytes = 0;  // many entries may point to the same ones
    for (std::uint32_t i = 0; taken && reply->beyond() != nullptr && i < reply->beyond()->size();
         ++i) {
      const wire::StatsReply& other = *reply->beyond()->Get(i);
      bytes += bytes_of(other.stats()).size();
      taken = bytes <= max_control_bytes ? take_stats(*survey, other)
                                         : violation("its statistics are too large");
    }
    return taken;
  }
  if (const wire::ForgetReply* forgot = op.body_as_ForgetReply()) {
    Survey* survey = answered(forgot->id(), session);
    if (survey == nullptr || forgot->answers() == nullptr) return {};
    if (forgot->answers()->size() > max_handles) return violation("it has too many publishers");
    for (const wire::Forgotten* one : *forgot->answers()) {
      const std::string_view beyond = text_of(one->peer()).substr(0, max_name_bytes);
      survey->forgotten.push_back({beyond.empty() ? session.peer().name : std::string{beyond},
                                   std::string{text_of(one->topic()).substr(0, max_name_bytes)},
                                   one->code() == 0 ? Result<std::uint64_t>{one->pending()}
                                                    : error_of(one->code(), one->reason())});
    }
  }
  return {};
}

Status Inspection::answer(Session& session, const wire::Forget& forget) {
  const std::string pattern{text_of(forget.pattern()).substr(0, max_name_bytes)};
  const std::string group{text_of(forget.group()).substr(0, max_name_bytes)};
  const Status permitted = check_peer(node_, session, Right::forget, pattern);
  if (permitted && proxy_ != nullptr) return proxy_->on_forget(session, forget);
  tell_forgotten(session, forget.id(),
                 permitted
                     ? publishers_.forget_group(pattern, group)
                     : std::vector<Forgotten>{{node_.config().name, pattern, permitted.error()}});
  return {};
}

void Inspection::tell_forgotten(Session& session, std::uint64_t id,
                                const std::vector<Forgotten>& answers) {
  session.send_op(peers_.at(session.epoch()).lane, [&](flatbuffers::FlatBufferBuilder& builder) {
    std::vector<flatbuffers::Offset<wire::Forgotten>> tables;
    tables.reserve(answers.size());
    for (const auto& [peer, topic, pending] : answers) {
      tables.push_back(wire::CreateForgottenDirect(
          builder, topic.c_str(), pending.value_or(0), static_cast<std::uint8_t>(pending.code()),
          pending ? nullptr : pending.error().message().c_str(),
          peer == node_.config().name ? nullptr : peer.c_str()));
    }
    return wire::CreateForgetReplyDirect(builder, id, &tables);
  });
}

Status Inspection::answer(Session& session, std::uint64_t id) {
  if (proxy_ != nullptr && permits(session.peer().limits, Right::stats, "")) {
    return proxy_->on_stats_request(session, id);
  }
  tell_stats(session, id);
  return {};
}

void Inspection::tell_stats(Session& session, std::uint64_t id, const std::vector<Stats>& beyond) {
  if (!snapshot_) {
    const Stats whole = own_stats_();
    snapshot_ = {encode_stats(whole), encode_stats({.name = whole.name, .id = whole.id})};
    forget_.at_end_of_step();
  }
  const Status permitted = check_peer(node_, session, Right::stats, "");
  // What is too much for the asker to take is cut to the name, which still says who answered.
  std::size_t room =
      std::min(std::max(session.peer().max_message_bytes, largest_whole_body), max_control_bytes);
  const auto take_room = [&](const SharedBytes& stats) {
    const std::size_t cost = stats.size() + 64;
    const bool fits = cost + 2048 <= room;
    room -= fits ? cost : 0;
    return fits;
  };
  session.send_op(peers_.at(session.epoch()).lane, [&](flatbuffers::FlatBufferBuilder& builder) {
    const auto write = [&](const SharedBytes& stats) {
      return builder.CreateVector(reinterpret_cast<const std::uint8_t*>(stats.data()),
                                  stats.size());
    };
    const auto own =
        write(permitted && take_room(snapshot_->whole) ? snapshot_->whole : snapshot_->name_only);
    std::vector<flatbuffers::Offset<wire::StatsReply>> others;
    for (const Stats& each : beyond) {
      SharedBytes stats = encode_stats(each);
      if (!take_room(stats)) {
        stats = encode_stats({.name = each.name, .id = each.id});
        if (!take_room(stats)) break;
      }
      others.push_back(wire::CreateStatsReply(builder, 0, write(stats)));
    }
    const auto other_list = others.empty() ? 0 : builder.CreateVector(others);
    const auto refusal = permitted ? 0 : builder.CreateString(permitted.error().message());
    return wire::CreateStatsReply(builder, id, own, refusal, other_list);
  });
}

void Inspection::on_end(Session& session, const Error& /*why*/) {
  peers_.erase(session.epoch());
  for (auto& [id, survey] : surveys_) survey.awaited.erase(session.epoch());
}

}  // namespace towpath::protocol
