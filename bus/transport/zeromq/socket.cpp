#include "transport/zeromq/socket.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>
#include <cstdint>

#include "runtime/slots.hpp"
#include "transport/resources.hpp"

namespace towpath::transport {
namespace {

constexpr std::int64_t curve_overhead_bytes = 33;
constexpr int handshake_milliseconds = 5000;
/// Days. Turning retries off instead would discard unread messages when a connection breaks.
constexpr int never_milliseconds = 500'000'000;
constexpr Duration turning_away_gap = std::chrono::microseconds{200};
/// Failures to accept that are closer than this are reported once.
constexpr Duration one_shortage = std::chrono::seconds{10};

template <typename Step>
void set_up(Step step) {
  try {
    step();
  } catch (const zmq::error_t& failure) {
    throw Exception{Errc::io_error,
                    fmt::format("cannot set up a ZeroMQ socket: {}",
                                failure.num() == EMFILE ? errno_text(EMFILE) : failure.what())};
  } catch (const std::system_error&) {  // the gatekeeper's
    thread_shortage().raise();
  }
}

/// Bytes on loan to libzmq, whose I/O thread returns them.
struct Loan {
  SharedBytes bytes;
  /// libzmq orders the hand-off already, but with atomics that ThreadSanitizer cannot see.
  std::atomic<bool> is_lent{false};

  static void end(void* /*data*/, void* hint) {
    const std::unique_ptr<Loan> loan{static_cast<Loan*>(hint)};
    static_cast<void>(loan->is_lent.load(std::memory_order_acquire));
  }
};

}  // namespace

Socket::Socket(zmq::socket_type type, std::size_t max_part_bytes) {
  set_up([&] {
    context_ = Context::shared();
    require_descriptors(descriptors_per_socket);
    socket_ = zmq::socket_t{context_->zmq(), type};
    socket_.set(zmq::sockopt::linger, 0);
    socket_.set(zmq::sockopt::sndhwm, 0);
    socket_.set(zmq::sockopt::rcvhwm, 0);
    socket_.set(zmq::sockopt::maxmsgsize, static_cast<std::int64_t>(max_part_bytes));
    socket_.set(zmq::sockopt::handshake_ivl, handshake_milliseconds);
    socket_.set(zmq::sockopt::tcp_keepalive, 1);
    // With a domain libzmq turns down ZMTP 1 and 2. Any bytes at all pass for ZMTP 1, even HTTP.
    socket_.set(zmq::sockopt::zap_domain, "plain");
    descriptor_ = socket_.get(zmq::sockopt::fd);
    monitor_ = std::make_unique<Monitor>(context_, socket_);
  });
}

Socket::~Socket() {
  if (monitor_) static_cast<void>(close({}));
}

void Socket::use_keys(const KeyPair& keys) {
  socket_.set(zmq::sockopt::curve_publickey, keys.public_key().text());
  socket_.set(zmq::sockopt::curve_secretkey, keys.secret_text());
  socket_.set(zmq::sockopt::maxmsgsize,
              socket_.get(zmq::sockopt::maxmsgsize) + curve_overhead_bytes);
}

void Socket::listen(Binding binding, const Security& security) {
  set_up([&] {
    if (security.keys) {
      gate_ = context_->gatekeeper().open_gate(security.allowed);
      socket_.set(zmq::sockopt::zap_domain, gate_);
      socket_.set(zmq::sockopt::curve_server, true);
      use_keys(*security.keys);
    }
    socket_.set(zmq::sockopt::ipv6, binding.numeric.is_ipv6());
    socket_.set(zmq::sockopt::use_fd, binding.socket.get());
    const std::string address = binding.numeric.text();
    if (uninterrupted([&] { return zmq_bind(socket_.handle(), address.c_str()); }) != 0) {
      throw zmq::error_t{};
    }
    listener_ = binding.socket.release();
    numeric_ = binding.numeric;
    file_ = std::move(binding.file);
  });
}

void Socket::allow(const std::vector<PublicKey>& allowed) {
  if (!gate_.empty()) context_->gatekeeper().set_allowed(gate_, allowed);
}

Binding Socket::share_binding(const Address& address) const {
  Descriptor copy{::fcntl(listener_, F_DUPFD_CLOEXEC, 0)};
  if (!copy) throw Exception{Errc::io_error, "cannot set up a listener: " + errno_text(errno)};
  return {address, numeric_, std::move(copy)};
}

void Socket::dial(const Target& target, const Security& security) {
  set_up([&] {
    if (target.server_key) {
      socket_.set(zmq::sockopt::curve_serverkey, target.server_key->text());
      use_keys(security.keys.value());
    }
    socket_.set(zmq::sockopt::ipv6, target.address.is_ipv6());
    socket_.set(zmq::sockopt::reconnect_ivl, never_milliseconds);
    const std::string address = target.address.text();
    if (uninterrupted([&] { return zmq_connect(socket_.handle(), address.c_str()); }) != 0) {
      throw zmq::error_t{};
    }
  });
}

std::string Socket::take_refusal() {
  return gate_.empty() ? std::string{} : context_->gatekeeper().take_refusal(gate_);
}

std::optional<Error> Socket::on_accept_failed(int number, std::string_view address) {
  if (number != EMFILE && number != ENFILE) return std::nullopt;
  // libzmq tries again at once, so these come by the thousand.
  const Time now = Clock::now();
  if (now - turned_away_at_ > turning_away_gap) {
    turn_away_waiting(listener_);
    turned_away_at_ = Clock::now();
  }
  if (now - std::exchange(accept_failed_at_, now) < one_shortage) return std::nullopt;
  return Error{Errc::refused,
               fmt::format("cannot accept connections to {}: {}", address, errno_text(number))};
}

bool Socket::has_input() {
  int events = 0;
  std::size_t size = sizeof events;
  uninterrupted([&] { return zmq_getsockopt(socket_.handle(), ZMQ_EVENTS, &events, &size); });
  return (events & ZMQ_POLLIN) != 0;
}

bool Socket::receive(zmq::message_t& part) {
  return uninterrupted(
             [&] { return zmq_msg_recv(part.handle(), socket_.handle(), ZMQ_DONTWAIT); }) >= 0;
}

bool Socket::send(zmq::message_t& part, bool has_more) {
  const int flags = ZMQ_DONTWAIT | (has_more ? ZMQ_SNDMORE : 0);
  return uninterrupted([&] { return zmq_msg_send(part.handle(), socket_.handle(), flags); }) >= 0;
}

std::unique_ptr<Monitor> Socket::close(std::chrono::milliseconds linger) {
  file_ = {};
  if (!gate_.empty()) context_->gatekeeper().close_gate(gate_);
  socket_.set(zmq::sockopt::linger, static_cast<int>(linger.count()));
  socket_.close();
  if (listener_ >= 0) monitor_->wait_for(ZMQ_EVENT_CLOSED);
  return std::move(monitor_);
}

zmq::message_t to_part(const SharedBytes& bytes) {
  if (bytes.size() <= zmq_batch_bytes) return {bytes.data(), bytes.size()};
  return lend_part(bytes);
}

zmq::message_t lend_part(const SharedBytes& bytes) {
  auto loan = std::make_unique<Loan>();
  loan->bytes = bytes;
  zmq::message_t part{const_cast<std::byte*>(bytes.data()), bytes.size(), Loan::end, loan.get()};
  loan.release()->is_lent.store(true, std::memory_order_release);
  return part;
}

SharedBytes from_part(zmq::message_t& part) {
  const ByteView bytes{part.data<std::byte>(), part.size()};
  if (bytes.size() <= zmq_batch_bytes || reinterpret_cast<std::uintptr_t>(bytes.data()) % 8 != 0) {
    return detail::copy_to_slot(bytes);
  }
  return {std::make_shared<const zmq::message_t>(std::move(part)), bytes};
}

}  // namespace towpath::transport
