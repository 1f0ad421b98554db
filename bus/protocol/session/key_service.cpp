#include "protocol/session/key_service.hpp"

#include <fmt/core.h>

namespace towpath::protocol {

void KeyService::propose(std::string next_key) {
  next_key_ = std::move(next_key);
  ++proposal_;
  for (const auto& [epoch, session] : sessions_) ask(*session);
}

void KeyService::ask(Session& session) {
  ControlWriter& control = session.control();
  const auto key = control.text(next_key_);
  control.add(wire::CreateNextKey(control.builder(), proposal_, key));
  if (is_proposing()) awaited_.insert(session.epoch());
}

bool KeyService::has_all_answers() const {
  return !refusing_.empty() || (awaited_.empty() && !node_.is_meeting_a_peer());
}

Status KeyService::conclude(const Status& waited) {
  Status outcome = waited;
  if (!refusing_.empty()) {
    outcome = Error{Errc::refused,
                    fmt::format("the new key {} is unknown at {}; admit or trust it there first",
                                next_key_, names_of(refusing_))};
  } else if (waited.code() == Errc::timed_out && !awaited_.empty()) {
    outcome = Error{Errc::timed_out, fmt::format("no answer about the new key has come from {}",
                                                 names_of(awaited_))};
  }
  next_key_.clear();
  awaited_.clear();
  refusing_.clear();
  if (!outcome) propose("");
  return outcome;
}

std::string KeyService::names_of(const std::set<std::uint32_t>& epochs) const {
  constexpr std::size_t most_named = 8;
  std::string names;
  std::size_t count = 0;
  for (const std::uint32_t epoch : epochs) {
    if (count == most_named) return fmt::format("{} and {} more", names, epochs.size() - count);
    names += (count++ == 0 ? "" : ", ") + sessions_.at(epoch)->peer().name;
  }
  return names;
}

void KeyService::on_start(Session& session) {
  if (session.peer().key.empty() || !session.has(feature_rights)) return;
  send_grant(session);
  sessions_.emplace(session.epoch(), &session);
  if (is_proposing()) ask(session);
}

Status KeyService::on_op(Session& session, const wire::Op& op) {
  if (session.peer().key.empty()) return {};
  if (const wire::Grant* grant = op.body_as_Grant()) return on_grant(session, *grant);
  if (const wire::Denied* denied = op.body_as_Denied()) {
    on_denied(node_, session, *denied);
  } else if (const wire::NextKey* next = op.body_as_NextKey()) {
    const bool is_known =
        node_.expect_key(session, std::string{text_of(next->key()).substr(0, max_name_bytes)});
    ControlWriter& control = session.control();
    control.add(wire::CreateNextKeyReply(control.builder(), next->id(), is_known));
  } else if (const wire::NextKeyReply* reply = op.body_as_NextKeyReply()) {
    const bool was_awaited = reply->id() == proposal_ && awaited_.erase(session.epoch()) == 1;
    if (was_awaited && !reply->known()) refusing_.insert(session.epoch());
  }
  return {};
}

void KeyService::on_end(Session& session, const Error& /*why*/) {
  sessions_.erase(session.epoch());
  awaited_.erase(session.epoch());
  refusing_.erase(session.epoch());
}

}  // namespace towpath::protocol
