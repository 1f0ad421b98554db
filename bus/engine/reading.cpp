// How what the sockets bring reaches the protocol: on the I/O thread, or on the thread that has the
// reader role.
#include "engine/engine.hpp"

namespace towpath::detail {

void Engine::run_io() {
  // It stays until this thread has been joined, or has closed the bus itself.
  transport::Transport& sockets = *look([&]() TOWPATH_BUS_LOCKED { return transport_.get(); });
  while (!is_io_over_) {
    sockets.wait();
    take_in(sockets, {});
  }
}

// Closing waits for the role before it drops the transport, so that needs no lock here.
void Engine::read_as_reader(std::unique_lock<Mutex> role) {
  if (!transport_->serve_reader(is_pipelined_.load(std::memory_order_relaxed))) return;
  note_pipelined(0);
  take_in(*transport_, std::move(role));
}

void Engine::take_in(transport::Transport& sockets, std::unique_lock<Mutex> role) {
  Lock in_order{reading_};
  sockets.take(events_);
  if (role && reader_role_->is_reserved()) {
    return sockets.wake();  // the I/O thread will find them here
  }
  for (const transport::LinkEvent& event : events_) {  // checksums need no step
    if (event.kind == transport::LinkEvent::Kind::packet) {
      frames_.push_back(protocol::parse_frame(event.packet));
    }
  }
  const Step step{*this};
  auto frame = frames_.begin();
  for (transport::LinkEvent& event : events_) {
    apply(event, event.kind == transport::LinkEvent::Kind::packet ? &*frame++ : nullptr);
  }
  events_.clear();
  frames_.clear();
  // Before the step's deferred jobs, which may take long, or close the bus.
  in_order.unlock();
  if (role) role.unlock();
}

void Engine::apply(transport::LinkEvent& event, const Result<protocol::Frame>* frame) {
  using Kind = transport::LinkEvent::Kind;
  switch (event.kind) {
    case Kind::packet:
      node_.on_frame(event.link, *frame);
      break;
    case Kind::dialled:
    case Kind::accepted:
      node_.on_link_up(event.link, event.kind == Kind::dialled, std::move(event.address),
                       std::move(event.key));
      break;
    case Kind::down:
      node_.on_link_down(event.link);
      break;
    case Kind::resolved:
      follow_replicas(event.address, std::move(event.replicas));
      break;
    case Kind::trouble: {
      const Error error = event.error.value_or(Errc::unreachable);
      raise({.kind = error.code() == Errc::unreachable ? Event::Kind::unreachable
                                                       : Event::Kind::refused,
             .peer = std::move(event.address),
             .cause = error.code(),
             .message = error.message()});
      break;
    }
  }
}

}  // namespace towpath::detail
