// How a bus closes: it drives `protocol::Closing`, and then stops its threads.
#include "engine/engine.hpp"

namespace towpath::detail {

void Engine::enlist(std::shared_ptr<Participant> participant) {
  assert_locked();
  const Participant* address = participant.get();
  participants_.emplace(address, std::move(participant));
}

void Engine::discharge(Participant& participant) {
  assert_locked();
  // It may hold the user's hooks, whose destructors must not run under the lock.
  if (auto entry = participants_.extract(&participant)) {
    defer([last = std::move(entry.mapped())] {});
  }
}

Time Engine::absence_deadline() {
  assert_locked();
  if (node_.now() - absence_ended_ > protocol::Closing::one_exit) absence_began_ = node_.now();
  return later(absence_began_, linger_);
}

protocol::Closing::Participants Engine::participants() const {
  protocol::Closing::Participants all;
  all.reserve(participants_.size());
  for (const auto& [address, participant] : participants_) all.push_back(participant);
  return all;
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
  std::optional<protocol::Closing> closing;
  bool is_io_thread = false;
  in_step([&]() TOWPATH_BUS_LOCKED {
    is_io_thread = closer == io_id_;
    if (state_ != State::open) return;
    if (is_io_thread) replace_io_thread();
    state_ = State::closing;
    closing.emplace(node_, participants(),
                    protocol::Closing::Terms{closer, is_destructor, linger_, wait.deadline()});
  });
  if (!closing) {  // someone else has closed it, or is closing it
    if (!is_destructor || is_io_thread) return {};
    return await_that(linger_, [&] {
      assert_locked();
      return state_ == State::closed;
    });
  }

  while (!closing->is_done()) {
    const Status waited =
        await_that({closing->deadline(), wait.stop_token()}, [&] { return closing->is_ready(); });
    in_step([&]() TOWPATH_BUS_LOCKED { closing->advance(waited); });
  }
  Status outcome = closing->outcome();
  closing.reset();
  stop_threads();
  return outcome;
}

void Engine::stop_threads() {
  reader_role_->close();
  in_step([&]() TOWPATH_BUS_LOCKED { node_.stop(); });
  std::shared_ptr<transport::Transport> sockets;
  std::unique_ptr<ThreadPool> hooks;
  std::map<const Participant*, std::shared_ptr<Participant>> discharged;
  is_io_over_ = true;
  look([&]() TOWPATH_BUS_LOCKED { transport_->wake(); });
  io_.join();
  in_step([&]() TOWPATH_BUS_LOCKED { sockets = std::move(transport_); });
  sockets.reset();
  in_step([&]() TOWPATH_BUS_LOCKED {
    hooks = callbacks_.finish();
    discharged.swap(participants_);
    io_id_ = {};  // a later thread may be given the same
    state_ = State::closed;
  });
}

}  // namespace towpath::detail
