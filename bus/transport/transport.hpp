#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <towpath/bus/security.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

#include "protocol/link.hpp"
#include "transport/address/resolve.hpp"
#include "transport/loop/reader_poller.hpp"

namespace towpath::transport {

namespace shm {
class Pool;
}

class Loop;

using protocol::LinkId;
using protocol::Packet;

struct LinkEvent {
  enum class Kind {
    dialled,   ///< A connection that we made is ready; we speak first.
    accepted,  ///< A connection to a listener has sent its first packet, which follows.
    packet,
    down,      ///< The link has broken, after every packet that it delivered. `error` says why.
    trouble,   ///< No link came of a connection. `error` is `unreachable` or `refused`, or
               ///< `protocol_error` for a stranger at a listener.
    resolved,  ///< The `replicas` of `address` are known, or have changed.
  };
  Kind kind = Kind::packet;
  LinkId link = 0;
  Packet packet = {};
  /// Where we dialled, or where the peer came from. Not set for `packet`.
  std::string address = {};
  /// The peer's proven public key in Z85, or empty without CURVE. For `dialled` and `accepted`.
  std::string key = {};
  std::optional<Error> error = {};
  std::vector<std::string> replicas = {};
};

/// The sockets of one bus: a ROUTER for each listener and a fresh DEALER for each attempt to
/// connect, retried with jittered back-off until `disconnect`. Links over ipc are made in shared
/// memory where both ends can. One thread calls `wait`; any thread may call the rest, and none of
/// those waits for that thread or for the network.
class Transport {
 public:
  /// Holds the transport's lock. Whoever makes one under a lock of their own can release that, and
  /// still send before the next to take it.
  class Sender {
   public:
    explicit Sender(Transport& transport);

    /// Queues the packets, without limit: sessions bound what is in flight. Large parts are not
    /// copied. If the link has broken they are dropped, and one `down` event follows.
    void send(LinkId link, std::span<const Packet> packets);
    /// For the current and later waits. It wakes no thread.
    void set_deadline(Time deadline);

   private:
    Loop& loop_;
    std::lock_guard<std::mutex> lock_;
  };

  explicit Transport(Security security, Resolve resolve = resolve_host,
                     std::shared_ptr<ReaderPoller> reader_poller = nullptr);
  /// Gives packets already sent a moment to leave, and removes the ipc files that it made.
  ~Transport();
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  /// Returns the address with the port it got. Throws for a bad or taken address, and for
  /// plaintext beyond this host. Resolves a host name on the calling thread.
  std::string listen(std::string_view address);
  /// Keeps one link to `address`, or with `all` one to each address of its host name. If the
  /// listener has keys, its public one is among `server_keys`. Throws as `listen` does.
  void connect(std::string_view address, const std::vector<PublicKey>& server_keys, bool all);
  /// Undoes `listen` or `connect`; the links go `down`. Throws `not_found` for any other address.
  void disconnect(std::string_view address);
  /// The links that `disconnect(address)` would end.
  [[nodiscard]] std::vector<LinkId> links_of(std::string_view address) const;

  // Keys. A change holds for connections from then on; it is the caller who ends links.

  [[nodiscard]] std::optional<PublicKey> public_key() const;
  /// Also ends the links of tcp and ipc listeners.
  void use_keys(const KeyPair& keys);
  void admit(const PublicKey& key);
  [[nodiscard]] std::vector<PublicKey> admitted() const;
  /// Throws `not_found` unless `address` was given to `connect` with server keys.
  void trust(std::string_view address, const std::vector<PublicKey>& server_keys);
  /// Has the diallers that trust this key try it first.
  void prefer(const std::string& key);
  /// Whether it was admitted or trusted.
  bool revoke(const PublicKey& key);
  /// Whether some dialler trusts the key, or else whether the listeners admit it.
  [[nodiscard]] bool accepts(const std::string& key, bool is_dialled) const;

  // As a `Sender` does.
  void send(LinkId link, const Packet& packet) { send(link, std::span{&packet, 1}); }
  void send(LinkId link, std::span<const Packet> packets) { Sender{*this}.send(link, packets); }
  void set_deadline(Time deadline) { Sender{*this}.set_deadline(deadline); }

  /// Where to put a large body, so that peers on this host read it without a copy.
  [[nodiscard]] std::shared_ptr<shm::Pool> pool() const;
  /// Ends a link, with no `down` event. A dialled one is dialled again after the back-off. An
  /// accepted one is heard no more, and is hung up on once what was sent has had time to leave.
  void drop(LinkId link);
  /// A dialled link has proved good: the back-off starts from its shortest again.
  void confirm(LinkId link);
  /// A count that grows as bytes arrive, even in the middle of a packet. Only TCP has one.
  [[nodiscard]] std::uint64_t bytes_received(LinkId link) const;

  // The next two append to `events`, and return how many events had been given out before. That
  // is their order, when two threads gather.

  /// Gathers what has happened, a bounded amount at a time and fairly among sockets. If nothing
  /// has, waits until something does, the deadline (to the microsecond) or `wake`.
  std::uint64_t wait(std::vector<LinkEvent>& events);
  /// Gathers what the reader poller's last wait found. A reader that `is_busy` expects to wait
  /// again soon, and what arrives meanwhile may be left for it.
  std::uint64_t serve_reader(std::vector<LinkEvent>& events, bool is_busy = false);
  /// Ends the current or next `wait`.
  void wake() noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace towpath::transport
