#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <towpath/codecs/wire_type.hpp>
#include <towpath/core/result.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

// Bridges between topics and a NATS JetStream stream. Link towpath::nats.
//
// A message keeps its topic, type, key, id and headers, and its payload is the NATS message's. Both
// bridges create the stream if it is missing, and ride out any outage of NATS. Their constructors
// throw `Exception` for a mistake in set-up, and do not wait for NATS.

namespace towpath {

class Bus;

/// Where the stream is, and how to get in.
struct NatsOptions {
  /// One URL or more, as in "nats://host:4222". A "tls://" one demands TLS of all.
  std::vector<std::string> servers = {};
  std::string stream = {};
  /// A topic's subject is this, a dot and the topic; without it, the topic itself.
  std::string prefix = {};
  /// For a stream that has to be created. With 0 it has three in a cluster, and otherwise one.
  std::size_t replicas = 0;

  std::string user = {};
  std::string password = {};
  std::string token = {};
  /// A `.creds` file, with a user's JWT and seed.
  std::filesystem::path credentials = {};
  /// PEM files, each of which demands TLS: whom to trust, if not the system's authorities, and this
  /// client's own certificate and key.
  std::filesystem::path tls_ca = {};
  std::filesystem::path tls_certificate = {};
  std::filesystem::path tls_key = {};

  /// Told, on the thread that runs the bridge, what it waits for and what it has passed over. By
  /// default that goes to stderr.
  std::function<void(const std::string&)> on_notice = {};
};

struct ToNatsOptions {
  /// The bridge's group, whose members share the work. By default "nats." and the stream's name.
  std::string group = {};
  /// As `SubscriptionOptions::producers`. By default the bridge never ends by itself.
  std::size_t producers = 0;
};

/// Copies the topics that match a pattern into a stream. A message is settled only when JetStream
/// has acknowledged it, so an outage holds its publisher back. One that is too large for the server
/// or the stream is rejected. The stream drops a repeat that comes within its duplicate window.
class ToNats {
 public:
  ToNats(Bus& bus, std::string_view pattern, const NatsOptions& nats,
         const ToNatsOptions& options = {});
  ~ToNats();
  ToNats(ToNats&& other) noexcept;
  ToNats& operator=(ToNats&& other) noexcept;

  /// Works until the producers have finished, the bus closes or `wait` ends, none of which is an
  /// error, and then leaves its group; what was not stored stays with the publishers. It fails if
  /// NATS turns down its first connection (`refused`) or the stream does not fit
  /// (`invalid_argument`). A second call gives `closed`.
  Status run(const Wait& wait = {});
  /// How many JetStream has acknowledged. Any thread may ask.
  [[nodiscard]] std::uint64_t messages() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

struct FromNatsOptions {
  /// The durable consumer that keeps the bridge's place. It is created if missing, at the stream's
  /// start. By default its name is made from the pattern.
  std::string consumer = {};
  /// As `PublisherOptions::required_groups`, for every topic.
  std::vector<std::string> required_groups = {};
  /// The type of messages that other NATS clients wrote.
  WireType foreign_type = {"bytes", "bytes"};
  /// For a consumer that has to be created: how long after a bridge has died its messages are given
  /// out again. A slow handler does not run it out. At least 100 ms.
  Duration ack_wait = std::chrono::seconds{5};
};

/// Publishes a stream's messages whose topics match a pattern. Each is acknowledged only when every
/// destination has handled it, or one has rejected it. A repeat has the same id. A group that
/// `bus` has seen since the bridge was made is waited for on all its topics, even new ones, until
/// `Bus::forget_group`. `bus` must outlive the call of `run`.
class FromNats {
 public:
  FromNats(Bus& bus, std::string_view pattern, const NatsOptions& nats,
           FromNatsOptions options = {});
  ~FromNats();
  FromNats(FromNats&& other) noexcept;
  FromNats& operator=(FromNats&& other) noexcept;

  /// Works until `wait` ends, which is no error, and gives handlers two more seconds; what they
  /// have not settled stays in the stream for the next run. It fails as `ToNats::run` does, or with
  /// `closed` if the bus closes.
  Status run(const Wait& wait = {});
  /// How many were handled. Any thread may ask.
  [[nodiscard]] std::uint64_t messages() const noexcept;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace towpath
