#pragma once

#include <nats/nats.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/process.hpp"

// NATS servers of a test's own, on ports that they choose. Failures throw.

namespace towpath::testing {

class NatsServer {
 public:
  /// `settings` are lines of its configuration file. With any, let one client alone make the first
  /// request, or have each try again.
  explicit NatsServer(std::string settings = {}, bool has_jetstream = true);

  /// After `kill`, with the same data and a new port.
  void start();
  void kill() { program_.reset(); }
  [[nodiscard]] Program& program() { return *program_; }
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  Scratch scratch_;
  std::string settings_;
  bool is_plain_jetstream_;  // it needs no credentials, and no other node
  std::unique_ptr<Program> program_;
  std::string url_;
};

/// Three JetStream servers, named "0" to "2". Since none knows another's port beforehand, they find
/// each other through a fourth that stores nothing.
class NatsCluster {
 public:
  NatsCluster();

  [[nodiscard]] NatsServer& node(const std::string& name) { return *nodes_.at(name); }
  /// Joined by commas.
  [[nodiscard]] std::string urls() const;

 private:
  NatsServer seed_;
  std::map<std::string, std::unique_ptr<NatsServer>> nodes_;
};

/// An ordinary NATS client.
class NatsClient {
 public:
  struct StreamFacts {
    std::uint64_t messages = 0;
    std::int64_t replicas = 0;
    std::string leader;
    /// Replicas that are up to date, the leader among them.
    int current = 1;
  };
  using Message = std::unique_ptr<natsMsg, void (*)(natsMsg*)>;

  explicit NatsClient(const std::string& urls);
  ~NatsClient();
  NatsClient(const NatsClient&) = delete;
  NatsClient& operator=(const NatsClient&) = delete;

  /// Waits until it exists, with a leader and at least `current` replicas that are up to date.
  [[nodiscard]] StreamFacts stream(const std::string& name, int current = 1) const;
  [[nodiscard]] Message message(const std::string& stream, std::uint64_t sequence) const;
  void publish(const std::string& subject, const std::string& payload,
               const std::map<std::string, std::string>& headers = {}) const;
  /// Throws unless JetStream's API takes `json` at "$JS.API." and `subject`.
  void ask(const std::string& subject, const std::string& json) const;
  /// Subscribes to `subject`, calls `provoke`, and gives the first message this reply.
  void answer_one(const std::string& subject, const std::function<void()>& provoke,
                  const std::string& reply) const;

 private:
  [[nodiscard]] std::optional<StreamFacts> ask_about(const std::string& stream) const;

  natsConnection* connection_ = nullptr;
  jsCtx* jetstream_ = nullptr;
};

}  // namespace towpath::testing
