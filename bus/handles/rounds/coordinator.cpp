#include "handles/rounds/coordinator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <random>

namespace towpath::rounds {
namespace {

/// An error names this many ranks; its detail has them all.
constexpr std::size_t most_named_ranks = 16;

std::optional<std::string> header_text(const Headers& headers, std::string_view name) {
  for (const auto& [key, value] : headers.user) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::optional<std::uint64_t> header_number(const Headers& headers, std::string_view name) {
  const std::string text = header_text(headers, name).value_or("");
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

/// A worker that cannot be told has gone, which its seat shows.
void tell(const Status& /*sent*/) {}

}  // namespace

// Tickets start at random, so that one from an earlier coordinator means nothing here.
Coordinator::Coordinator(std::string name, std::size_t workers)
    : name_{std::move(name)},
      ranks_(workers),
      last_ticket_{std::uint64_t{std::random_device{}()} << 31} {}

// Ranks

std::optional<Coordinator::Claim> Coordinator::on_claim(const SeatCall& call) {
  const std::optional<std::uint64_t> number = header_number(call.headers(), rank_header);
  if (is_closed_ || !number || *number >= ranks_.size()) {
    tell(call.fail(is_closed_ ? Error{Errc::peer_lost, "the coordinator has closed"}
                              : Error{Errc::invalid_argument,
                                      fmt::format("the ranks of {} are 0 to {}; choose one of them",
                                                  name_, ranks_.size() - 1)}));
    return std::nullopt;
  }
  Rank& rank = ranks_[*number];
  rank.claimants.push_back({call, ++last_ticket_});
  ++claims_;
  if (rank.claimants.size() == 1) {
    seat_first(rank);
  } else {
    tell(rank.claimants.front().call.replies().send(last_ticket_, Duration::zero()));
  }
  return Claim{*number, last_ticket_};
}

void Coordinator::seat_first(Rank& rank) {
  rank.was_held = true;
  const StreamSender<std::uint64_t> items = rank.claimants.front().call.replies();
  tell(items.send(rank.claimants.front().ticket, Duration::zero()));
  if (rank.claimants.size() > 1) tell(items.send(rank.claimants.back().ticket, Duration::zero()));
}

// A probe is a claimant's ticket, so its echo proves that the holder outlived that claim.
void Coordinator::on_echo(const Claim& claim, std::uint64_t probe) {
  std::deque<Claimant>& claimants = ranks_[claim.rank].claimants;
  if (claimants.empty() || claimants.front().ticket != claim.ticket) return;
  while (claimants.size() > 1 && claimants[1].ticket <= probe) {
    tell(claimants[1].call.fail(
        {Errc::already_exists,
         fmt::format("rank {} of {} is held by {}, which is alive; give each worker its own rank",
                     claim.rank, name_, claimants.front().call.peer())}));
    claimants.erase(claimants.begin() + 1);
    --claims_;
  }
}

void Coordinator::on_gone(const Claim& claim) {
  Rank& rank = ranks_[claim.rank];
  const auto gone = std::ranges::find(rank.claimants, claim.ticket, &Claimant::ticket);
  if (gone == rank.claimants.end()) return;
  const bool was_holder = gone == rank.claimants.begin();
  gone->call.replies().close();
  rank.claimants.erase(gone);
  --claims_;
  if (was_holder) {
    rank.idle.reset();
    rank.working_on = 0;
    if (!rank.claimants.empty()) seat_first(rank);
  }
  if (stopped_ && rounds_.empty() && claims_ == 0) stopped_->set_value();
}

// Rounds

void Coordinator::on_step(const StepCall& call) {
  const Headers headers = call.headers();
  const std::uint64_t number = header_number(headers, rank_header).value_or(ranks_.size());
  if (number >= ranks_.size() || ranks_[number].claimants.empty() ||
      ranks_[number].claimants.front().ticket != header_number(headers, ticket_header)) {
    return tell(call.fail({Errc::peer_lost, "the coordinator has given this worker up"}));
  }
  Rank& rank = ranks_[number];
  rank.idle = call;
  const std::uint64_t round = std::exchange(rank.working_on, 0);
  if (!rounds_.empty() && rounds_.front()->number == round) take_output(number, call, headers);
  give_work(number);
}

void Coordinator::take_output(std::size_t rank, const StepCall& call, const Headers& headers) {
  Round& round = *rounds_.front();
  if (call.request().empty() || call.request() == stop_bytes()) {
    const auto code = static_cast<std::uint8_t>(header_number(headers, code_header).value_or(0));
    return finish(
        round, Error{static_cast<Errc>(code),
                     fmt::format("rank {} failed in round {} of {}: {}", rank, round.number, name_,
                                 header_text(headers, failure_header).value_or("")),
                     {{"rank", std::to_string(rank)}}});
  }
  round.outputs[rank] = call.request();
  if (--round.missing == 0) finish(round, std::move(round.outputs));
}

void Coordinator::give_work(std::size_t number) {
  Rank& rank = ranks_[number];
  if (!rank.idle) return;
  if (rounds_.empty()) {
    if (stopped_) tell(std::exchange(rank.idle, std::nullopt)->respond(stop_bytes()));
    return;
  }
  const Round& round = *rounds_.front();
  if (!round.outputs[number].empty()) return;
  rank.working_on = round.number;
  const Status sent = std::exchange(rank.idle, std::nullopt)->respond(round.input);
  if (sent.code() == Errc::limit_exceeded) finish(round, sent.error());
}

void Coordinator::start(const std::shared_ptr<Round>& round) {
  round->number = ++last_round_;
  round->outputs.resize(ranks_.size());
  round->missing = ranks_.size();
  if (stopped_ || is_closed_) {
    round->promise.set_error({Errc::closed, fmt::format("the rounds of {} have ended", name_)});
    round->timer.cancel();
    return;
  }
  rounds_.push_back(round);
  if (rounds_.size() == 1) advance();
}

void Coordinator::finish(const Round& round, Result<std::vector<SharedBytes>> outcome) {
  const auto place = std::ranges::find(rounds_, &round, &std::shared_ptr<Round>::get);
  const std::shared_ptr<Round> ended = std::move(*place);
  rounds_.erase(place);
  ended->timer.cancel();
  ended->promise.set_result(std::move(outcome));
  advance();
}

void Coordinator::advance() {
  for (std::size_t rank = 0; rank < ranks_.size(); ++rank) give_work(rank);
  if (stopped_ && rounds_.empty() && claims_ == 0) stopped_->set_value();
}

void Coordinator::interrupt(const Round& round, Errc why) {
  if (std::ranges::find(rounds_, &round, &std::shared_ptr<Round>::get) == rounds_.end()) return;
  const Error error = expiry(round);
  finish(round,
         why == Errc::timed_out ? error : Error{why, "the round was cancelled", error.details()});
}

Error Coordinator::expiry(const Round& round) const {
  std::vector<std::size_t> missing;
  std::vector<std::string> named;
  for (std::size_t number = 0; number < ranks_.size(); ++number) {
    if (!round.outputs[number].empty()) continue;
    missing.push_back(number);
    if (named.size() == most_named_ranks) continue;
    const Rank& rank = ranks_[number];
    const char* absence = rank.was_held ? "lost" : "never joined";
    named.push_back(
        fmt::format("rank {} ({})", number, rank.claimants.empty() ? absence : "no output yet"));
  }
  return {
      Errc::timed_out,
      fmt::format("round {} of {} reached its deadline waiting for {}{}; start what is missing, "
                  "or allow more time",
                  round.number, name_, fmt::join(named, ", "),
                  missing.size() > named.size() ? " and more" : ""),
      {{"ranks", fmt::to_string(fmt::join(missing, ","))}}};
}

Future<void> Coordinator::stop() {
  if (!stopped_) stopped_.emplace();
  advance();
  return stopped_->future();
}

void Coordinator::close() {
  is_closed_ = true;
  const Error why{Errc::peer_lost, fmt::format("the coordinator of {} closed without Stop", name_)};
  for (Rank& rank : ranks_) {
    for (const Claimant& claimant : rank.claimants) tell(claimant.call.fail(why));
    if (rank.idle) tell(rank.idle->fail(why));
    rank = {};
  }
  if (stopped_ && claims_ > 0) stopped_->set_error(Errc::closed);
  claims_ = 0;
  while (!rounds_.empty()) {
    finish(*rounds_.front(), Error{Errc::cancelled, "the coordinator has closed"});
  }
}

}  // namespace towpath::rounds
