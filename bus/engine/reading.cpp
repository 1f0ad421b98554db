// How what the sockets bring reaches the protocol: on the I/O thread, or on the thread that has the
// reader role.
#include "engine/engine.hpp"

namespace towpath::detail {

void Engine::run_io() {
  // It stays until this thread has been joined, or has closed the bus itself.
  transport::Transport& sockets = *look([&]() TOWPATH_BUS_LOCKED { return transport_.get(); });
  Arrivals arrivals;
  while (!is_io_over_) {
    arrivals.place = sockets.wait(arrivals.events);
    take_in(arrivals, {});
  }
}

// Closing waits for the role before it drops the transport, so that needs no lock here.
void Engine::read_as_reader(std::unique_lock<Mutex> role) {
  Arrivals& arrivals = readers_arrivals_;
  arrivals.place =
      transport_->serve_reader(arrivals.events, is_pipelined_.load(std::memory_order_relaxed));
  if (arrivals.events.empty()) return;
  note_pipelined(0);
  take_in(arrivals, std::move(role));
}

void Engine::take_in(Arrivals& arrivals, std::unique_lock<Mutex> role) {
  arrivals.parse_frames();  // checksums need no step
  const Step step{*this};
  if (role && reader_role_->is_reserved()) {
    arrival_order_.keep(arrivals);
    transport_->wake();  // the I/O thread will apply them
  } else {
    arrival_order_.apply(arrivals, [this](transport::LinkEvent& event, const auto* frame) {
      assert_locked();
      apply(event, frame);
    });
  }
  // Before the step's deferred jobs, which may take long, or close the bus.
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
