#include "transport/loop/loop.hpp"

#include <algorithm>
#include <iterator>

namespace towpath::transport {
namespace {

/// Endpoints count from 1, so the token of a doorbell or an alarm names none.
constexpr std::uint64_t token_of(EndpointId id, bool is_news) {
  return id << 1 | (is_news ? 1 : 0);
}

/// Returns whether it has stopped.
bool discard_events(Monitor& monitor) {
  while (monitor.next()) {
  }
  return monitor.has_stopped();
}

}  // namespace

Endpoint::Endpoint(Loop& loop) : loop_{loop}, id_{++loop.last_endpoint_} {
  loop_.endpoints_.emplace(id_, this);
  call();
}

Endpoint::~Endpoint() {
  if (!addresses_.empty()) call();  // so that the events are seen
  while (!addresses_.empty()) {
    end_link(addresses_.begin()->first, {Errc::closed, "this side disconnected"});
  }
  loop_.timers_.erase({due_, id_});
  loop_.endpoints_.erase(id_);
}

std::vector<LinkId> Endpoint::links() const {
  std::vector<LinkId> links;
  links.reserve(addresses_.size());
  for (const auto& [link, address] : addresses_) links.push_back(link);
  return links;
}

Bell Endpoint::bell() const { return {loop_.doorbell_, id_}; }

void Endpoint::call() { loop_.doorbell_->ring(id_); }

void Endpoint::call_at(Time time) {
  if (time == Time::max() && due_ == time) return;
  loop_.timers_.erase({due_, id_});
  due_ = time;
  if (time != Time::max()) loop_.timers_.emplace(time, id_);
}

void Endpoint::watch(Socket& socket) {
  loop_.hold_context();
  constexpr auto first_waiter = Poller::Trigger::first_waiter;
  if (const auto& reader_poller = loop_.reader_poller_) {
    reader_poller->poller_.add(socket.descriptor(), token_of(id_, false), first_waiter);
  }
  loop_.poller_.add(socket.descriptor(), token_of(id_, false), first_waiter);
  loop_.poller_.add(socket.monitor().descriptor(), token_of(id_, true));
  // Neither descriptor signals until its socket has been found empty.
  has_news_ = true;
  call();
}

void Endpoint::watch(int descriptor) {
  constexpr auto first_waiter = Poller::Trigger::first_waiter;
  if (const auto& reader_poller = loop_.reader_poller_) {
    reader_poller->poller_.add(descriptor, token_of(id_, true), first_waiter);
  }
  loop_.poller_.add(descriptor, token_of(id_, true), first_waiter);
}

void Endpoint::unwatch(int descriptor) noexcept {
  if (loop_.reader_poller_) loop_.reader_poller_->poller_.remove(descriptor);
  loop_.poller_.remove(descriptor);
}

std::uint64_t Endpoint::token() const noexcept { return token_of(id_, false); }

bool Endpoint::postpone() {
  if (loop_.is_serving_busy_reader_) loop_.postponed_.push_back(token());
  return loop_.is_serving_busy_reader_;
}

void Endpoint::retire(Socket& socket, std::chrono::milliseconds linger) {
  unwatch(socket.descriptor());
  loop_.poller_.remove(socket.monitor().descriptor());
  std::unique_ptr<Monitor> monitor = socket.close(linger);
  if (discard_events(*monitor)) return;
  const EndpointId id = ++loop_.last_endpoint_;
  loop_.poller_.add(monitor->descriptor(), token_of(id, true));
  loop_.lingering_.emplace(id, std::move(monitor));
  last_retired_ = id;
}

bool Endpoint::is_still_closing() const { return loop_.lingering_.contains(last_retired_); }

LinkId Endpoint::open_link(LinkEvent::Kind kind, std::string address, std::string key) {
  const LinkId link = ++loop_.last_link_;
  loop_.owners_.emplace(link, this);
  addresses_.emplace(link, address);
  loop_.events_.push_back(
      {.kind = kind, .link = link, .address = std::move(address), .key = std::move(key)});
  return link;
}

void Endpoint::deliver(LinkId link, Packet packet) {
  LinkEvent& event = loop_.events_.emplace_back();
  event.link = link;
  event.packet = std::move(packet);
}

void Endpoint::end_link(LinkId link, Error why) {
  loop_.owners_.erase(link);
  loop_.events_.push_back({.kind = LinkEvent::Kind::down,
                           .link = link,
                           .address = std::move(addresses_.extract(link).mapped()),
                           .error = std::move(why)});
}

void Endpoint::report(std::string address, Error trouble) {
  loop_.events_.push_back({.kind = LinkEvent::Kind::trouble,
                           .address = std::move(address),
                           .error = std::move(trouble)});
}

void Endpoint::report_replicas(std::string address, std::vector<std::string> replicas) {
  loop_.events_.push_back({.kind = LinkEvent::Kind::resolved,
                           .address = std::move(address),
                           .replicas = std::move(replicas)});
}

Loop::Loop(Security security, Resolve resolve, std::shared_ptr<ReaderPoller> reader_poller)
    : security_{std::move(security)},
      resolve_{std::move(resolve)},
      reader_poller_{std::move(reader_poller)} {
  poller_.add(alarm_.descriptor(), token_of(0, false), Poller::Trigger::edge);
  poller_.add(doorbell_->descriptor(), token_of(0, false), Poller::Trigger::edge);
}

Endpoint* Loop::owner_of(LinkId link) const {
  const auto found = owners_.find(link);
  return found == owners_.end() ? nullptr : found->second;
}

void Loop::drop(LinkId link) {
  Endpoint* const owner = owner_of(link);
  if (owner == nullptr) return;
  owners_.erase(link);
  owner->addresses_.erase(link);
  owner->drop(link);
}

void Loop::hold_context() {
  if (!context_) context_ = Context::shared();
}

void Loop::set_deadline(Time deadline) {
  deadline_ = deadline;
  set_alarm();
}

void Loop::set_alarm() {
  const Time next = timers_.empty() ? deadline_ : std::min(deadline_, timers_.begin()->first);
  next_alarm_.store(next, std::memory_order_release);
  alarm_.set(next);
}

std::uint64_t Loop::wait(std::vector<LinkEvent>& events) {
  for (;;) {
    // An alarm that has rung is not set again for the same time.
    const bool is_due = next_alarm_.load() <= Clock::now();
    const bool may_sleep = !is_due && queue_.empty() && doorbell_->fall_asleep();
    poller_.wait(may_sleep ? Time::max() : Time::min(), tokens_);

    const std::lock_guard lock{mutex_};
    const bool is_woken = doorbell_->get_up(round_);
    for (const EndpointId id : round_) enqueue(id, false);
    for (const std::uint64_t token : tokens_) on_readable(token);
    const Time now = Clock::now();
    while (!timers_.empty() && timers_.begin()->first <= now) {
      enqueue(timers_.extract(timers_.begin()).value().second, false);
    }
    serve_round();
    set_alarm();
    if (is_woken || !events_.empty() || now >= deadline_) return take(events);
  }
}

std::uint64_t Loop::serve_reader(std::vector<LinkEvent>& events, bool is_busy) {
  const std::lock_guard lock{mutex_};
  is_serving_busy_reader_ = is_busy;
  for (const std::uint64_t token : reader_poller_->tokens_) {
    const auto found = endpoints_.find(token >> 1);
    if (found == endpoints_.end()) continue;
    if (found->second->serve(token == token_of(found->first, true))) found->second->call();
  }
  is_serving_busy_reader_ = false;
  reader_poller_->tokens_.swap(postponed_);
  postponed_.clear();
  set_alarm();
  return take(events);
}

std::uint64_t Loop::take(std::vector<LinkEvent>& events) {
  const std::uint64_t first = std::exchange(events_taken_, events_taken_ + events_.size());
  std::ranges::move(events_, std::back_inserter(events));
  events_.clear();
  return first;
}

void Loop::await_lingering() {
  std::unique_lock lock{mutex_};
  const auto monitors = std::exchange(lingering_, {});
  lock.unlock();
}

void Loop::enqueue(EndpointId id, bool has_news) {
  const auto found = endpoints_.find(id);
  if (found == endpoints_.end()) return;
  Endpoint& endpoint = *found->second;
  endpoint.has_news_ = endpoint.has_news_ || has_news;
  if (!std::exchange(endpoint.is_queued_, true)) queue_.push_back(id);
}

void Loop::on_readable(std::uint64_t token) {
  const EndpointId id = token >> 1;
  const auto closed = lingering_.find(id);
  if (closed == lingering_.end()) {
    enqueue(id, token == token_of(id, true));
  } else if (discard_events(*closed->second)) {
    poller_.remove(closed->second->descriptor());
    lingering_.erase(closed);
  }
}

void Loop::serve_round() {
  round_.clear();
  round_.swap(queue_);
  for (const EndpointId id : round_) {
    const auto found = endpoints_.find(id);
    if (found == endpoints_.end()) continue;
    Endpoint& endpoint = *found->second;
    endpoint.is_queued_ = false;
    if (endpoint.serve(std::exchange(endpoint.has_news_, false))) enqueue(id, false);
  }
}

}  // namespace towpath::transport
