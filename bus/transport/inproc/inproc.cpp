#include "transport/inproc/inproc.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "runtime/per_process.hpp"
#include "transport/dial_attempt.hpp"
#include "transport/zeromq/packets.hpp"

namespace towpath::transport {
namespace {

class PacketQueue;

struct Letter {
  enum class Kind { knock, packet, hang_up, refusal };

  Kind kind = Kind::packet;
  /// The dialler's queue, which also names its connection. Null in letters to a dialler.
  std::shared_ptr<PacketQueue> from = {};
  Packet packet = {};
  std::optional<Error> refusal = {};
};

/// A queue that any thread may post to, and one endpoint reads.
class PacketQueue {
 public:
  PacketQueue(Bell bell, std::string key) : bell_{std::move(bell)}, key_{std::move(key)} {}

  /// The public key that its owner has on this link, or empty.
  [[nodiscard]] const std::string& key() const { return key_; }

  /// False once closed.
  bool post(Letter letter) {
    std::unique_lock lock{mutex_};
    if (is_closed_) return false;
    letters_.push_back(std::move(letter));
    const bool is_first = letters_.size() == 1;
    lock.unlock();
    if (is_first) bell_.ring();
    return true;
  }

  /// Replaces `turn` with the next letters. If it leaves any, it returns true and no bell rings.
  bool take(std::vector<Letter>& turn) {
    turn.clear();
    const std::lock_guard lock{mutex_};
    for (; !letters_.empty() && turn.size() < packets_per_turn; letters_.pop_front()) {
      turn.push_back(std::move(letters_.front()));
    }
    return !letters_.empty();
  }

  /// Returns what was unread.
  std::deque<Letter> close() {
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
    return std::exchange(letters_, {});
  }

 private:
  const Bell bell_;
  const std::string key_;
  std::mutex mutex_;
  std::deque<Letter> letters_;
  bool is_closed_ = false;
};

struct InprocPort {
  std::shared_ptr<PacketQueue> queue;
  Security security;
};

struct InprocDirectory {
  std::mutex mutex;
  std::map<std::string, InprocPort> ports;
};

InprocDirectory& inproc_directory() {
  static constinit detail::PerProcess<InprocDirectory> directories;
  return directories.get([] { return InprocDirectory{}; });
}

/// The receiver keeps these bytes, so they need an owner as well as the promised alignment.
SharedBytes fit_to_share(const SharedBytes& part) {
  const bool is_fit = part.owner() && reinterpret_cast<std::uintptr_t>(part.data()) % 8 == 0;
  return is_fit ? part : SharedBytes::copy_of(part.view());
}

Letter letter_of(const Packet& packet, std::shared_ptr<PacketQueue> from) {
  return {.from = std::move(from),
          .packet = {fit_to_share(packet.head), fit_to_share(packet.body)}};
}

std::optional<Rebuff> judge_keys(const Security& listener, const Security& dialler,
                                 const Target& target) {
  if (listener.keys.has_value() != target.server_key.has_value()) return Rebuff::keys_on_one_side;
  if (!listener.keys) return std::nullopt;
  if (listener.keys->public_key() != *target.server_key) return Rebuff::wrong_server_key;
  if (std::ranges::count(listener.allowed, dialler.keys->public_key()) == 0)
    return Rebuff::unlisted;
  return std::nullopt;
}

class InprocListener final : public Endpoint {
 public:
  InprocListener(Loop& owner, Address address) : Endpoint{owner}, address_{std::move(address)} {
    const std::lock_guard lock{directory_.mutex};
    if (!directory_.ports.try_emplace(address_.name, InprocPort{queue_, owner.security()}).second) {
      throw Exception{Errc::address_in_use,
                      fmt::format("cannot listen on {}: a bus of this process listens there; "
                                  "choose another name",
                                  address_.text())};
    }
  }
  ~InprocListener() override {
    {
      const std::lock_guard lock{directory_.mutex};
      directory_.ports.erase(address_.name);
    }
    for (const Letter& letter : queue_->close()) {
      if (letter.kind == Letter::Kind::knock) letter.from->post({Letter::Kind::hang_up});
    }
    for (const auto& [peer, link] : peers_) peer->post({Letter::Kind::hang_up});
  }

  bool serve(bool /*has_news*/) override {
    const bool has_more = queue_->take(turn_);
    for (Letter& letter : turn_) read(letter);
    turn_.clear();
    return has_more;
  }

  void send(LinkId link, std::span<const Packet> burst) override {
    for (const Packet& packet : burst) subscriptions_.at(link)->post(letter_of(packet, nullptr));
  }

  void drop(LinkId link) override {
    const std::shared_ptr<PacketQueue> peer = std::move(subscriptions_.extract(link).mapped());
    peers_.erase(peer);
    peer->post({Letter::Kind::hang_up});
  }

  void on_security() override {
    const std::lock_guard lock{directory_.mutex};
    directory_.ports.at(address_.name).security = loop().security();
  }

 private:
  void read(Letter& letter) {
    if (letter.kind == Letter::Kind::refusal) return report(address_.text(), *letter.refusal);
    if (letter.kind == Letter::Kind::knock) peers_.emplace(letter.from, std::nullopt);
    const auto peer = peers_.find(letter.from);
    if (peer == peers_.end()) return;  // dropped
    std::optional<LinkId>& link = peer->second;
    if (letter.kind == Letter::Kind::packet) {
      if (!link) {
        link = open_link(LinkEvent::Kind::accepted, address_.text(), letter.from->key());
        subscriptions_.emplace(*link, letter.from);
      }
      deliver(*link, std::move(letter.packet));
    } else if (letter.kind == Letter::Kind::hang_up) {
      if (link) {
        subscriptions_.erase(*link);
        end_link(*link, connection_broke());
      }
      peers_.erase(peer);
    }
  }

  const Address address_;
  InprocDirectory& directory_ = inproc_directory();
  const std::shared_ptr<PacketQueue> queue_ = std::make_shared<PacketQueue>(bell(), "");
  std::unordered_map<std::shared_ptr<PacketQueue>, std::optional<LinkId>> peers_;
  std::unordered_map<LinkId, std::shared_ptr<PacketQueue>> subscriptions_;
  std::vector<Letter> turn_;
};

class InprocAttempt final : public DialAttempt {
 public:
  InprocAttempt(std::shared_ptr<PacketQueue> queue, std::shared_ptr<PacketQueue> listener)
      : queue_{std::move(queue)}, listener_{std::move(listener)} {
    listener_->post({Letter::Kind::knock, queue_});
  }
  ~InprocAttempt() override {
    queue_->close();
    listener_->post({Letter::Kind::hang_up, queue_});
  }

  Progress advance(bool /*has_news*/, std::vector<Packet>& packets) override {
    const bool has_more = queue_->take(turn_);
    for (Letter& letter : turn_) {
      if (letter.kind == Letter::Kind::hang_up) return {.is_up = true, .end = connection_broke()};
      packets.push_back(std::move(letter.packet));
    }
    return {.is_up = true, .has_more = has_more};
  }

  void send(std::span<const Packet> burst) override {
    for (const Packet& packet : burst) listener_->post(letter_of(packet, queue_));
  }

 private:
  const std::shared_ptr<PacketQueue> queue_;
  const std::shared_ptr<PacketQueue> listener_;
  std::vector<Letter> turn_;
};

}  // namespace

std::unique_ptr<Endpoint> listen_inproc(Loop& loop, const Address& address) {
  return std::make_unique<InprocListener>(loop, address);
}

std::unique_ptr<DialAttempt> dial_inproc(Endpoint& owner, const Target& target) {
  const Security& security = owner.loop().security();
  std::string key = target.server_key ? security.keys->public_key().text() : "";
  InprocDirectory& directory = inproc_directory();
  // Held until the knock is posted, so that a listener that is closing will answer it.
  const std::lock_guard lock{directory.mutex};
  const auto found = directory.ports.find(target.address.name);
  if (found == directory.ports.end()) throw Exception{nothing_listens(target.address)};
  const InprocPort& port = found->second;
  if (const std::optional<Rebuff> rebuff = judge_keys(port.security, security, target)) {
    port.queue->post(
        {.kind = Letter::Kind::refusal,
         .refusal = listener_rebuffed(*rebuff, port.security, target.address.text(), key)});
    throw Exception{dialler_rebuffed(*rebuff, security, target)};
  }
  owner.call();
  return std::make_unique<InprocAttempt>(
      std::make_shared<PacketQueue>(owner.bell(), std::move(key)), port.queue);
}

}  // namespace towpath::transport
