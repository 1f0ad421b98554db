#include "transport/zeromq/gatekeeper.hpp"

#include <array>
#include <zmq_addon.hpp>

#include "runtime/thread.hpp"
#include "transport/loop/descriptor.hpp"

namespace towpath::transport {
namespace {

constexpr std::size_t max_kept_refusals = 1024;

/// The frames of a request, from ZeroMQ RFC 27.
enum ZapFrame { zap_version, zap_id, zap_domain, zap_host, zap_identity, zap_mechanism, zap_key };

std::string z85_of(const zmq::message_t& key) {
  std::array<char, 41> text{};
  if (key.size() == 32) zmq_z85_encode(text.data(), key.data<std::uint8_t>(), key.size());
  return text.data();
}

}  // namespace

Gatekeeper::Gatekeeper(zmq::context_t& context) : socket_{context, zmq::socket_type::rep} {
  socket_.set(zmq::sockopt::linger, 0);
  if (uninterrupted([&] { return zmq_bind(socket_.handle(), "inproc://zeromq.zap.01"); }) != 0) {
    throw zmq::error_t{};
  }
  thread_ = detail::start_thread("towpath-keys", [this] {
    for (;;) {
      try {
        answer_one();
      } catch (const zmq::error_t& failure) {
        if (failure.num() == ETERM) return;
      }
    }
  });
}

Gatekeeper::~Gatekeeper() { thread_.join(); }

std::string Gatekeeper::open_gate(const std::vector<PublicKey>& allowed) {
  const std::lock_guard lock{mutex_};
  std::string domain = std::to_string(++opened_);
  Gate& gate = gates_[domain];
  for (const PublicKey& key : allowed) gate.allowed.insert(key.text());
  return domain;
}

void Gatekeeper::set_allowed(const std::string& domain, const std::vector<PublicKey>& allowed) {
  std::unordered_set<std::string> keys;
  for (const PublicKey& key : allowed) keys.insert(key.text());
  const std::lock_guard lock{mutex_};
  gates_.at(domain).allowed.swap(keys);
}

void Gatekeeper::close_gate(const std::string& domain) {
  const std::lock_guard lock{mutex_};
  gates_.erase(domain);
}

std::string Gatekeeper::take_refusal(const std::string& domain) {
  const std::lock_guard lock{mutex_};
  std::deque<std::string>& refusals = gates_.at(domain).refusals;
  if (refusals.empty()) return "of a peer";
  std::string oldest = std::move(refusals.front());
  refusals.pop_front();
  return oldest;
}

void Gatekeeper::answer_one() {
  std::vector<zmq::message_t> request;
  if (!zmq::recv_multipart(socket_, std::back_inserter(request))) return;
  // Only a socket without keys asks about the mechanism NULL.
  const bool is_plain = request.at(zap_mechanism).to_string_view() == "NULL";
  const std::string key = is_plain ? "" : z85_of(request.at(zap_key));
  const bool is_admitted =
      is_plain || admits(request[zap_domain].to_string(), key, request[zap_host].to_string());
  const std::array<zmq::const_buffer, 6> reply{
      zmq::str_buffer("1.0"),
      zmq::buffer(request[zap_id].data(), request[zap_id].size()),
      is_admitted ? zmq::str_buffer("200") : zmq::str_buffer("400"),
      zmq::const_buffer{},
      zmq::buffer(key),  // becomes the User-Id of the connection's messages
      zmq::const_buffer{}};
  zmq::send_multipart(socket_, reply);
}

bool Gatekeeper::admits(const std::string& domain, const std::string& key,
                        const std::string& host) {
  const std::lock_guard lock{mutex_};
  const auto found = gates_.find(domain);
  if (found == gates_.end()) return false;
  Gate& gate = found->second;
  if (gate.allowed.contains(key)) return true;
  if (gate.refusals.size() == max_kept_refusals) gate.refusals.pop_front();
  gate.refusals.push_back(key + " from " + host);
  return false;
}

}  // namespace towpath::transport
