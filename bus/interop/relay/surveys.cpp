#include "interop/relay/surveys.hpp"

#include <algorithm>

namespace towpath::relaying {
namespace {

/// Statistics do not wait longer for a peer, so that one which hangs hides no other.
constexpr Duration survey_patience = std::chrono::seconds{2};
constexpr std::ptrdiff_t most_open_questions = 1024;

}  // namespace

Status Surveys::check_room(const Session& from) const {
  if (std::ranges::count(questions_, &from, &Question::from) < most_open_questions) return {};
  return protocol::violation("it asks for statistics faster than they can be gathered");
}

Status Surveys::on_stats_request(Session& from, std::uint64_t id) {
  if (Status room = check_room(from); !room) return room;
  questions_.push_back({.from = &from,
                        .their_id = id,
                        .survey = inspection_.ask(&from),
                        .is_for_stats = true,
                        .due = node_.now() + survey_patience});
  review_.at_end_of_step();
  return {};
}

Status Surveys::on_forget(Session& from, const wire::Forget& forget) {
  if (Status room = check_room(from); !room) return room;
  const std::string pattern{
      protocol::text_of(forget.pattern()).substr(0, protocol::max_name_bytes)};
  const std::string group{protocol::text_of(forget.group()).substr(0, protocol::max_name_bytes)};
  Question question{.from = &from,
                    .their_id = forget.id(),
                    .forgotten_here = inspection_.forget_here(pattern, group)};
  for (std::string& each : subscriptions_.forget_group(pattern, group)) {
    question.forgotten_here.push_back({node_.config().name, std::move(each)});
  }
  question.survey = inspection_.ask_to_forget(pattern, group, &from);
  questions_.push_back(std::move(question));
  review_.at_end_of_step();
  return {};
}

void Surveys::review() {
  questions_.remove_if([&](Question& question) {
    if (question.is_for_stats) {
      inspection_.stop_awaiting(question.survey, [&](const Session& peer) {
        // Another relay has a patience of its own.
        return !peer.is_connected() || peer.is_in_doubt() ||
               (question.due <= node_.now() && !neighbours_.is_relay(peer));
      });
    }
    if (!inspection_.is_complete(question.survey)) {
      review_.after(survey_patience / 8);
      return false;
    }
    protocol::Inspection::Survey survey = inspection_.take(question.survey);
    if (question.is_for_stats) {
      inspection_.tell_stats(*question.from, question.their_id, survey.answers);
    } else {
      std::ranges::move(question.forgotten_here, std::back_inserter(survey.forgotten));
      inspection_.tell_forgotten(*question.from, question.their_id, survey.forgotten);
    }
    return true;
  });
}

void Surveys::on_end(const Session& session) {
  questions_.remove_if([&](const Question& question) {
    if (question.from == &session) static_cast<void>(inspection_.take(question.survey));
    return question.from == &session;
  });
  on_answer();
}

void Surveys::stop() {
  questions_.clear();
  review_.cancel();
}

}  // namespace towpath::relaying
