// How a bus closes: the handles that take part, and the stages.
#include <fmt/core.h>

#include "engine/engine.hpp"

namespace towpath::detail {
namespace {

/// Destructors this close together are taken as one exit.
constexpr Duration one_exit = std::chrono::milliseconds{250};

}  // namespace

void Engine::enlist(std::shared_ptr<Participant> participant) {
  const Participant* address = participant.get();
  participants_.emplace(address, std::move(participant));
}

void Engine::discharge(Participant& participant) {
  std::erase(gathering_, &participant);
  // It may hold the user's hooks, whose destructors must not run under the lock.
  if (auto entry = participants_.extract(&participant))
    defer([last = std::move(entry.mapped())] {});
}

Time Engine::absence_deadline() {
  if (node_.now() - absence_ended_ > one_exit) absence_began_ = node_.now();
  return later(absence_began_, linger_);
}

std::vector<std::shared_ptr<Participant>> Engine::participants() const {
  std::vector<std::shared_ptr<Participant>> all;
  const auto held = lock();
  all.reserve(participants_.size());
  for (const auto& [address, participant] : participants_) all.push_back(participant);
  return all;
}

void Engine::tell_each(Function<void(Participant&)> action) {
  const std::vector<std::shared_ptr<Participant>> all = participants();
  const Step step{*this};
  for (const auto& participant : all) action(*participant);
}

Status Engine::await_each(const Wait& wait, Function<bool(const Participant&)> is_done) {
  for (const auto& participant : participants()) {
    if (Status done = await_that(wait, [&] { return is_done(*participant); }); !done) return done;
  }
  return {};
}

Status Engine::await_outcomes(const Wait& wait, std::thread::id closer) {
  Status others = await_each(wait, [&](const Participant& one) {
    return !one.holds_work(closer) || (one.has_lent_to(closer) && !one.is_running(closer));
  });
  if (!others) return others;
  // The closer has either passed its deliveries on or still has them, and we cannot tell which.
  const Wait brief{std::min(wait.deadline(), later(Clock::now(), linger_)), wait.stop_token()};
  return await_each(brief, [&](const Participant& one) { return !one.holds_work(closer); });
}

Status Engine::close(const Wait& wait) {
  return is_inherited() ? Status{inherited_error()} : shut_down(wait.started(), false);
}

void Engine::close_lingering() noexcept {
  if (is_inherited()) return;
  static_cast<void>(shut_down({}, true));  // the hooks have been told of what was left
}

// Closing needs the sockets read. This thread ends once its handler has returned.
void Engine::replace_io_thread() {
  static thread_local std::shared_ptr<Engine> kept_until_then;
  start_io();
  kept_until_then = shared_from_this();
}

Status Engine::shut_down(const Wait& wait, bool is_destructor) {
  const std::thread::id closer = std::this_thread::get_id();
  // The closer may be an inline handler, with other work of its thread's waiting behind it.
  Deferred::run_rest();
  const bool is_io_thread = look([&] { return closer == io_id_; });
  const State before = in_step([&] {
    if (is_io_thread && state_ == State::open) replace_io_thread();
    return std::exchange(state_, state_ == State::open ? State::closing : state_);
  });
  if (before != State::open) {
    return is_destructor && !is_io_thread
               ? await_that(linger_, [&] { return state_ == State::closed; })
               : Status{};
  }

  Status outcome;
  std::uint64_t left = 0;
  const auto note = [&](Status stage) { outcome = outcome ? std::move(stage) : outcome; };
  const auto give_up_output = [&](Participant& one) { left += one.give_up_output(); };

  tell_each([](Participant& one) { one.stop_intake(); });
  if (is_destructor) {
    // Handlers get as long as they take; but one that is stuck in a send would take for ever.
    const auto is_idle = [&](const Participant& one) { return !one.is_running(closer); };
    while (!await_each(Wait{std::max(linger_, one_exit)}.started(), is_idle)) {
      tell_each([](Participant& one) { one.unblock(); });
    }
  }
  const Wait limit = is_destructor ? Wait{linger_}.started() : wait;
  note(await_outcomes(limit, closer));

  tell_each([](Participant& one) { one.stop_output(); });
  note(await_each(limit, [](const Participant& one) { return one.is_flushed(); }));
  tell_each(give_up_output);
  tell_each([](Participant& one) { one.withdraw(); });

  const std::vector<std::uint32_t> parting = in_step([&] { return node_.part_from_all(); });
  note(await_that(limit, [&] { return !node_.has_any(parting); }));
  stop_threads();

  if (left == 0) return outcome;
  return Error{Errc::undelivered,
               fmt::format("the bus closed with {} messages unsettled", left),
               {{"count", std::to_string(left)}}};
}

void Engine::stop_threads() {
  reader_role_->close();
  in_step([&] { node_.stop(); });
  std::shared_ptr<transport::Transport> sockets;
  std::unique_ptr<ThreadPool> hooks;
  std::map<const Participant*, std::shared_ptr<Participant>> discharged;
  is_io_over_ = true;
  look([&] { transport_->wake(); });
  io_.join();
  in_step([&] { sockets = std::move(transport_); });
  sockets.reset();
  in_step([&] {
    hooks = callbacks_.finish();
    discharged.swap(participants_);
    io_id_ = {};  // a later thread may be given the same
    state_ = State::closed;
  });
}

}  // namespace towpath::detail
