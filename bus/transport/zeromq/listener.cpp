#include "transport/zeromq/listener.hpp"

#include <fcntl.h>

#include <algorithm>
#include <towpath/runtime/future.hpp>

#include "transport/shm/knock.hpp"
#include "transport/zeromq/connections.hpp"
#include "transport/zeromq/packets.hpp"

namespace towpath::transport {
namespace {

/// How many unread messages libzmq holds for one connection before it stops reading.
constexpr int unread_per_connection = 256;
constexpr std::size_t monitor_events_per_turn = 4096;

std::string property_of(zmq::message_t& part, const char* name) {
  const char* const value = zmq_msg_gets(part.handle(), name);
  return value == nullptr ? "" : value;
}

}  // namespace

Listener::Listener(Loop& loop, Binding binding) : Endpoint{loop}, address_{binding.address} {
  spare_ = Descriptor{::fcntl(socket_.descriptor(), F_DUPFD_CLOEXEC, 0)};
  if (!spare_) throw Exception{Errc::io_error, "cannot set up a listener: " + errno_text(errno)};
  socket_.zmq().set(zmq::sockopt::router_mandatory, true);
  socket_.zmq().set(zmq::sockopt::rcvhwm, unread_per_connection);
  socket_.listen(std::move(binding), loop.security());
  watch(socket_);
}

Listener::~Listener() { retire(socket_, parting_time); }

// libzmq reads a socket's keys once, as it binds. The address stays bound throughout.
std::unique_ptr<Endpoint> Listener::successor() {
  auto next = std::make_unique<Listener>(loop(), socket_.share_binding(address_));
  next->socket_.take_file_of(socket_);
  return next;
}

bool Listener::serve(bool has_news) {
  if (has_news || is_monitor_behind_) is_monitor_behind_ = !read_monitor();
  in_memory_.remove_if([](const shm::AcceptedLink& link) { return link.has_ended(); });
  bool is_empty = false;
  for (std::size_t count = 0; count < packets_per_turn && !is_empty; ++count) {
    is_empty = !read_packet();
  }
  if (const Time now = Clock::now(); now >= next_tending_) tend(now);
  if (std::exchange(turn_asked_for_, next_tending_) != next_tending_) call_at(next_tending_);
  std::erase_if(ended_, [&](const Connection& connection) {
    if (!is_empty && !is_drained(connection)) return false;
    finish(connection);
    return true;
  });
  return !is_empty || is_monitor_behind_;
}

void Listener::send(LinkId link, std::span<const Packet> burst) {
  Route& route = routes_.at(link);
  if (route.is_broken) return;
  zmq::message_t id{route.id.data(), route.id.size()};
  if (!socket_.send(id, true) || !send_burst(socket_, burst)) {
    route.is_broken = true;
    ended_.push_back({.links = {link}, .is_explained = true, .last_heard = received_});
  }
  if (route.is_broken || socket_.has_input()) call();
}

void Listener::drop(LinkId link) {
  const Route route = std::move(routes_.extract(link).mapped());
  links_by_id_.erase(route.id);
  if (const auto found = open_.find(route.descriptor); found != open_.end()) {
    Connection& connection = found->second;
    if (std::erase(connection.links, link) > 0) condemn(connection, route.id);
  }
}

std::uint64_t Listener::bytes_received(LinkId link) const {
  const int descriptor = routes_.at(link).descriptor;
  const auto found = open_.find(descriptor);
  const bool is_open = found != open_.end() && std::ranges::count(found->second.links, link) > 0;
  return is_open ? bytes_received_on(descriptor) : 0;
}

std::vector<LinkId> Listener::links() const {
  std::vector<LinkId> all = Endpoint::links();
  for (const shm::AcceptedLink& accepted : in_memory_) {
    for (const LinkId link : accepted.links()) all.push_back(link);
  }
  return all;
}

/// Returns whether it read everything.
bool Listener::read_monitor() {
  for (std::size_t count = 0; count < monitor_events_per_turn; ++count) {
    const std::optional<MonitorEvent> event = socket_.monitor().next();
    if (!event) return true;
    if (event->kind == ZMQ_EVENT_ACCEPTED) {
      open_[event->value] = {.descriptor = event->value};
    } else if (event->kind == ZMQ_EVENT_DISCONNECTED) {
      on_disconnected(event->value);
    } else if (const std::optional<Rebuff> rebuff = event->rebuff()) {
      ++refused_but_open_;
      report(address_.text(),
             listener_rebuffed(*rebuff, loop().security(), address_.text(),
                               rebuff == Rebuff::unlisted ? socket_.take_refusal() : ""));
    } else if (event->kind == ZMQ_EVENT_ACCEPT_FAILED) {
      const std::string address = address_.text();
      if (auto trouble = socket_.on_accept_failed(event->value, address)) report(address, *trouble);
    }
  }
  return false;
}

void Listener::on_disconnected(int descriptor) {
  auto node = open_.extract(descriptor);
  if (!node) return;
  node.mapped().last_heard = received_;
  ended_.push_back(std::move(node.mapped()));
}

bool Listener::read_packet() {
  zmq::message_t part;
  if (!socket_.receive(part)) return false;
  std::string id = part.to_string();
  if (!socket_.receive(part)) return false;
  ++received_;

  const auto known = links_by_id_.find(id);
  if (known == links_by_id_.end()) {
    accept(std::move(id), part);
    return true;
  }
  const LinkId link = known->second;
  Route& route = routes_.at(link);
  // A peer may choose its routing id, even that of a link whose end we have yet to see.
  if (!route.key.empty() && route.key != key_of(part)) {
    end(link, connection_broke());
    accept(std::move(id), part);
    return true;
  }
  route.last_heard = received_;
  if (receive_burst(socket_, part, burst_)) {
    deliver_burst(link);
  } else {
    end(link, too_many_parts());
  }
  return true;
}

void Listener::accept(std::string id, zmq::message_t& part) {
  const int descriptor = zmq_msg_get(part.handle(), ZMQ_SRCFD);
  std::string key = key_of(part);
  std::string from = address_.scheme == Address::Scheme::tcp
                         ? "tcp://" + property_of(part, "Peer-Address")
                         : address_.text();
  const bool is_burst = receive_burst(socket_, part, burst_);

  is_monitor_behind_ = !read_monitor();  // it has this connection's arrival by now
  Connection& connection = connection_of(descriptor);
  connection.last_heard = received_;
  const bool was_explained = std::exchange(connection.is_explained, true);
  if (id == connection.unwanted_id) return burst_.clear();
  if (!is_burst) {
    if (!was_explained) report(std::move(from), too_many_parts());
    return condemn(connection, std::move(id));
  }
  if (shm::is_knock(burst_)) {
    burst_.clear();
    answer_knock(id, descriptor);
    return condemn(connection, std::move(id));
  }
  connection.hang_up_at = Time::max();  // it was mistaken for an earlier one with its number
  const LinkId link = open_link(LinkEvent::Kind::accepted, std::move(from), key);
  connection.links.push_back(link);
  links_by_id_.emplace(id, link);
  routes_.emplace(link, Route{std::move(id), std::move(key), descriptor, received_});
  deliver_burst(link);
}

void Listener::answer_knock(const std::string& id, int descriptor) {
  if (std::optional<shm::LinkEnd> end =
          loop().security().keys ? std::nullopt : shm::answer_knock(descriptor)) {
    // After a failure the dialler finds its link closed, and dials again.
    static_cast<void>(
        detail::capture([&] { in_memory_.emplace_back(*this, address_.text(), std::move(*end)); }));
    return;
  }
  zmq::message_t to{id.data(), id.size()};
  zmq::message_t refusal;
  static_cast<void>(socket_.send(to, true) && socket_.send(refusal, false));
}

void Listener::deliver_burst(LinkId link) {
  loop().warm_heap().note(burst_);
  for (Packet& packet : burst_) deliver(link, std::move(packet));
  burst_.clear();
}

Listener::Connection& Listener::connection_of(int descriptor) {
  Connection* newest = nullptr;
  for (Connection& connection : ended_) {
    if (connection.descriptor != descriptor) continue;
    if (newest != nullptr) newest->is_explained = true;  // the message may be its own
    newest = &connection;
  }
  if (const auto found = open_.find(descriptor); found != open_.end()) {
    if (newest != nullptr) newest->is_explained = true;
    return found->second;
  }
  if (newest != nullptr) return *newest;
  // Either the connection is long gone or libzmq does not know its descriptor.
  if (descriptor < 0 || is_monitor_behind_) return open_[-1];
  return ended_.emplace_back(Connection{.descriptor = descriptor});
}

std::string Listener::key_of(zmq::message_t& part) const {
  // Without CURVE a peer can set this property to whatever it likes.
  return loop().security().keys ? property_of(part, "User-Id") : "";
}

/// Other peers may keep the socket from ever being empty. But it reads connections in turn, so one
/// that two whole rounds have not heard from has nothing left.
bool Listener::is_drained(const Connection& connection) const {
  std::uint64_t last_heard = connection.last_heard;
  for (const LinkId link : connection.links) {
    const auto route = routes_.find(link);
    if (route != routes_.end()) last_heard = std::max(last_heard, route->second.last_heard);
  }
  return received_ - last_heard > packets_per_turn + 2 * (open_.size() + ended_.size());
}

void Listener::finish(const Connection& connection) {
  for (const LinkId link : connection.links) {
    if (routes_.contains(link)) end(link, connection_broke());
  }
  if (connection.is_explained) return;
  if (refused_but_open_ > 0) {
    --refused_but_open_;
  } else if (Clock::now() >= excused_until_) {
    report(address_.text(), listener_rebuffed(Rebuff::unknown, loop().security(), address_.text()));
  }
}

void Listener::end(LinkId link, Error why) {
  drop(link);
  end_link(link, std::move(why));
}

}  // namespace towpath::transport
