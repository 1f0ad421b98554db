#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <towpath/bus/security.hpp>
#include <unordered_set>
#include <vector>
#include <zmq.hpp>

namespace towpath::transport {

/// A context's one ZAP handler, which holds the allow-list of each listener under a domain of its
/// own. Without it, CURVE admits anyone who knows the listener's public key. Any thread may use it.
class Gatekeeper {
 public:
  explicit Gatekeeper(zmq::context_t& context);
  /// Shut the context down first: that is what ends the thread.
  ~Gatekeeper();

  /// Returns the domain for a listener to name. Keys in any other domain are refused.
  [[nodiscard]] std::string open_gate(const std::vector<PublicKey>& allowed);
  void set_allowed(const std::string& domain, const std::vector<PublicKey>& allowed);
  void close_gate(const std::string& domain);
  /// The key and host of the oldest refusal not yet taken.
  [[nodiscard]] std::string take_refusal(const std::string& domain);

 private:
  struct Gate {
    std::unordered_set<std::string> allowed;
    std::deque<std::string> refusals;
  };

  void answer_one();
  bool admits(const std::string& domain, const std::string& key, const std::string& host);

  std::mutex mutex_;  // guards the next two
  std::map<std::string, Gate> gates_;
  std::size_t opened_ = 0;
  zmq::socket_t socket_;
  std::thread thread_;
};

}  // namespace towpath::transport
