#include "handles/calls/served_call.hpp"

#include <towpath/bus/detail/raw_server.hpp>

namespace towpath {
namespace detail {

ServedCall::Extras& ServedCall::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  has_extras_ = true;
  return *extras_;
}

bool ServedCall::claim_answer() {
  if (is_answered_.exchange(true)) return false;
  if (!has_extras_) return true;
  Job unneeded;
  const Lock lock{mutex_};
  unneeded = std::move(extras_->on_cancel);
  reply_headers = std::move(extras_->reply_headers);
  return true;
}

bool ServedCall::mark_stopped() noexcept { return !is_stopped_.exchange(true) && has_extras_; }

void ServedCall::tell_of_stop() {
  Lock lock{mutex_};
  Extras& rest = extras();
  lock.unlock();
  rest.stop.request_stop();

  lock.lock();
  Job callback = std::move(rest.on_cancel);
  if (!callback) return;
  rest.calling_back = std::this_thread::get_id();
  lock.unlock();
  const Status ran = capture(callback);
  callback = nullptr;
  lock.lock();
  rest.calling_back = {};
  lock.unlock();
  rest.called_back.notify_all();
  ran.or_throw();
}

std::stop_token ServedCall::stop_token() {
  Lock lock{mutex_};
  std::stop_source& stop = extras().stop;
  lock.unlock();
  if (is_stopped_) stop.request_stop();
  return stop.get_token();
}

void ServedCall::on_cancel(Job callback) {
  Lock lock{mutex_};
  Extras& rest = extras();
  const bool is_due = is_stopped_;
  if (!is_due && is_answered_) return;
  const Job replaced = std::exchange(rest.on_cancel, is_due ? Job{} : std::move(callback));
  lock.unlock();
  if (!is_due || !callback) return;  // NOLINT(bugprone-use-after-move): moved only if not due
  rest.stop.request_stop();
  callback();
}

void ServedCall::clear_on_cancel() {
  Job cleared;
  Lock lock{mutex_};
  Extras& rest = extras();
  cleared = std::move(rest.on_cancel);
  rest.called_back.wait(lock, [&] {
    return rest.calling_back == std::thread::id{} ||
           rest.calling_back == std::this_thread::get_id();
  });
}

void ServedCall::set_reply_headers(SharedBytes block) {
  const Lock lock{mutex_};
  extras().reply_headers = std::move(block);
}

SharedBytes ServedCall::unsent_reply_headers() {
  const Lock lock{mutex_};
  return extras().reply_headers;
}

/// A call that no bus brought.
struct MadeUpCall {
  ServedCall call;
  std::optional<std::stop_callback<Job>> on_stop;
};

}  // namespace detail

CallContext::CallContext(const CallFacts& facts) {
  const auto made = std::make_shared<detail::MadeUpCall>();
  call_ = {made, &made->call};
  call_->deadline = facts.deadline;
  call_->headers = detail::header_block(facts.headers).value();
  call_->peer = std::make_shared<const protocol::Peer>(
      protocol::Peer{.name = facts.peer, .address = {}, .key = facts.peer_key});
  made->on_stop.emplace(facts.stop, [weak = std::weak_ptr{call_}] {
    const std::shared_ptr<detail::ServedCall> call = weak.lock();
    if (!call || !call->mark_stopped()) return;
    const Status told = detail::capture([&] { call->tell_of_stop(); });
    if (!told) detail::report_error(told.error());
  });
}

Time CallContext::deadline() const noexcept { return call_->deadline; }

bool CallContext::stop_requested() const noexcept { return call_->is_stopped(); }

std::stop_token CallContext::stop_token() const { return call_->stop_token(); }

void CallContext::on_cancel(Job callback) const {
  std::shared_ptr { call_ } -> on_cancel(std::move(callback));
}

void CallContext::clear_on_cancel() const {
  std::shared_ptr { call_ } -> clear_on_cancel();
}

Headers CallContext::headers() const { return detail::read_headers(call_->headers); }

Status CallContext::set_reply_headers(const Headers& headers) const {
  return detail::header_block(headers).transform(
      [&](SharedBytes block) { call_->set_reply_headers(std::move(block)); });
}

Headers CallContext::reply_headers() const {
  return detail::read_headers(call_->unsent_reply_headers());
}

std::string_view CallContext::peer() const noexcept { return call_->peer->name; }

std::string_view CallContext::peer_key() const noexcept { return call_->peer->key; }

}  // namespace towpath
