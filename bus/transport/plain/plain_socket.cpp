#include "transport/plain/plain_socket.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "transport/dialler.hpp"
#include "transport/plain/plain_wire.hpp"

namespace towpath::transport {
namespace {

class PlainListener final : public Endpoint {
 public:
  PlainListener(Loop& owner, PlainState& state, Binding binding)
      : Endpoint{owner},
        address_{binding.address.text()},
        wire_{*this, state, std::move(binding)} {}

  bool serve(bool has_news) override {
    std::vector<MonitorEvent> events;
    wire_.take_events(has_news, events);
    for (const MonitorEvent& event : events) report_trouble(event);
    if (std::optional<Error> loss = wire_.take_loss()) report(address_, std::move(*loss));
    return wire_.read() == PlainWire::ReadResult::has_more || wire_.has_events();
  }

 private:
  void report_trouble(const MonitorEvent& event) {
    Socket& socket = wire_.socket();
    if (const std::optional<Rebuff> rebuff = event.rebuff()) {
      report(address_, listener_rebuffed(*rebuff, loop().security(), address_,
                                         rebuff == Rebuff::unlisted ? socket.take_refusal() : ""));
    } else if (event.kind == ZMQ_EVENT_ACCEPT_FAILED) {
      if (auto trouble = socket.on_accept_failed(event.value, address_)) report(address_, *trouble);
    }
  }

  const std::string address_;
  PlainWire wire_;
};

/// Its messages go straight to the shared subscription, and not through its dialler.
class PlainAttempt final : public DialAttempt {
 public:
  PlainAttempt(Endpoint& owner, PlainState& state, Target target)
      : owner_{owner}, target_{std::move(target)}, wire_{owner, state, target_} {}

  Progress advance(bool has_news, std::vector<Packet>& /*packets*/) override {
    std::vector<MonitorEvent> events;
    wire_.take_events(has_news, events);
    for (const MonitorEvent& event : events) apply_event(event, owner_, target_, state_);
    if (auto loss = wire_.take_loss()) owner_.report(target_.address.text(), std::move(*loss));
    wire_.set_usable(state_.is_up && !state_.end);
    const PlainWire::ReadResult turn = wire_.read();
    if (wire_.has_events()) return {.is_up = state_.is_up, .has_more = true};
    if (turn == PlainWire::ReadResult::emptied) return state_;
    return {.is_up = state_.is_up, .has_more = turn == PlainWire::ReadResult::has_more};
  }
  void send(std::span<const Packet> /*burst*/) override {}

 private:
  Endpoint& owner_;
  const Target target_;
  PlainWire wire_;
  Progress state_;
};

Address reachable_by_plain_peers(const Address& address) {
  if (address.scheme == Address::Scheme::tcp || address.scheme == Address::Scheme::ipc)
    return address;
  throw Exception{Errc::invalid_argument,
                  fmt::format("no plain ZeroMQ socket can reach {}, since Towpath has a context of "
                              "its own; use ipc or tcp",
                              address.text())};
}

}  // namespace

struct PlainSocket::Impl {
  explicit Impl(PlainSettings settings)
      : loop{settings.security, resolve_host}, state{std::move(settings)} {}

  Loop loop;
  std::vector<std::string> addresses;
  // The rest is under the loop's mutex.
  PlainState state;
  std::vector<std::unique_ptr<Endpoint>> endpoints;
  std::size_t next_wire = 0;
};

PlainSocket::PlainSocket(PlainSettings settings)
    : impl_{std::make_unique<Impl>(std::move(settings))} {
  Loop& loop = impl_->loop;
  PlainState& state = impl_->state;
  for (const std::string& text : state.settings.listen) {
    const Address address = Address::parse(text);
    check_listener(loop.security(), reachable_by_plain_peers(address));
    Binding binding = bind_address(address, loop.security(), loop.resolve());
    impl_->addresses.push_back(binding.address.text());
    impl_->endpoints.push_back(std::make_unique<PlainListener>(loop, state, std::move(binding)));
  }
  const Dialler::Dial dial = [&state](Endpoint& owner, const Target& target) {
    return std::make_unique<PlainAttempt>(owner, state, target);
  };
  for (const std::string& text : state.settings.connect) {
    Target target{reachable_by_plain_peers(Address::parse_target(text)), state.settings.server_key};
    if (target.server_key) target.trusted = {*target.server_key};
    check_target(loop.security(), target);
    loop.hold_context();
    impl_->endpoints.push_back(std::make_unique<Dialler>(loop, target, dial));
  }
}

PlainSocket::~PlainSocket() = default;

const std::vector<std::string>& PlainSocket::addresses() const { return impl_->addresses; }

bool PlainSocket::send(const PlainMessage& message) {
  const std::lock_guard lock{impl_->loop.mutex()};
  const std::vector<PlainWire*>& wires = impl_->state.wires;
  if (impl_->state.settings.type == PlainSettings::Type::pub) {
    for (PlainWire* const wire : wires) static_cast<void>(wire->send(message));
    return true;
  }
  for (std::size_t tried = 0; tried < wires.size(); ++tried) {
    if (wires[impl_->next_wire++ % wires.size()]->send(message)) return true;
  }
  return false;
}

std::size_t PlainSocket::subscriptions() const {
  const std::lock_guard lock{impl_->loop.mutex()};
  std::size_t count = 0;
  for (const PlainWire* const wire : impl_->state.wires) count += wire->subscriptions();
  return count;
}

std::optional<PlainMessage> PlainSocket::take() {
  const std::lock_guard lock{impl_->loop.mutex()};
  PlainState& state = impl_->state;
  std::optional<PlainMessage> message;
  if (state.received.empty()) return message;
  state.received_bytes.give_back(weight_of(state.received.front()));
  message.emplace(std::move(state.received.front()));
  state.received.pop_front();
  if (state.is_paused && state.received_bytes.used() <= state.received_bytes.limit() / 2) {
    state.is_paused = false;
    // Each in turn is the first to be served, since the first may fill the queue again.
    auto& endpoints = impl_->endpoints;
    if (!endpoints.empty()) std::ranges::rotate(endpoints, endpoints.begin() + 1);
    for (const std::unique_ptr<Endpoint>& endpoint : endpoints) endpoint->call();
  }
  return message;
}

void PlainSocket::put_back(std::deque<PlainMessage> messages) {
  const std::lock_guard lock{impl_->loop.mutex()};
  for (; !messages.empty(); messages.pop_back()) {
    impl_->state.received_bytes.take(weight_of(messages.back()));
    impl_->state.received.push_front(std::move(messages.back()));
  }
}

std::vector<Error> PlainSocket::poll() {
  std::vector<LinkEvent> events;
  impl_->loop.wait(events);
  std::vector<Error> troubles;
  for (LinkEvent& event : events) {
    if (event.kind == LinkEvent::Kind::trouble) troubles.push_back(std::move(*event.error));
    if (event.kind != LinkEvent::Kind::dialled) continue;
    // A plain peer has no hello, so its handshake is all the proof there is.
    const std::lock_guard lock{impl_->loop.mutex()};
    if (Endpoint* const owner = impl_->loop.owner_of(event.link)) owner->confirm();
  }
  return troubles;
}

void PlainSocket::wake() noexcept { impl_->loop.wake(); }

bool PlainSocket::close(std::chrono::milliseconds linger) {
  const Time deadline = Clock::now() + linger;
  std::vector<Descriptor> parting;
  {
    const std::lock_guard lock{impl_->loop.mutex()};
    impl_->state.linger = linger;
    impl_->endpoints.clear();
    parting.swap(impl_->state.parting);
  }
  impl_->loop.await_lingering();
  return await_readers(parting, deadline);
}

}  // namespace towpath::transport
