#pragma once

#include <iostream>
#include <thread>
#include <towpath/interop/nats.hpp>

#include "keys/support.hpp"
#include "nats/servers.hpp"

namespace towpath::test {

using testing::NatsClient;
using testing::NatsServer;

/// A bridge that runs on a bus and a thread of its own. Users' handles go on that bus.
template <typename Bridge>
class Running {
 public:
  template <typename... Options>
  Running(std::string_view pattern, NatsOptions nats, Options... options)
      : bridge{bus, pattern, noting(std::move(nats)), options...},
        thread_{[this](const std::stop_token& stop) {
          outcome_ = bridge.run(stop);
          if (!outcome_) std::cerr << "the bridge ended: " + outcome_.error().message() + '\n';
        }} {}

  /// The next notice that has `part`.
  [[nodiscard]] std::string notice(std::string_view part) const {
    for (;;) {
      if (std::string text = notices_.receive(patience).value(); mentions(text, part)) return text;
    }
  }
  Status join() {
    thread_.join();
    return outcome_;
  }
  Status stop() {
    thread_.request_stop();
    return join();
  }

 private:
  NatsOptions noting(NatsOptions nats) {
    nats.on_notice = [this](const std::string& text) {
      std::cerr << "the bridge says: " + text + '\n';  // for whoever reads of a failure
      static_cast<void>(notices_.send(text, 0s));
    };
    return nats;
  }

  Channel<std::string> notices_{1024};
  Status outcome_;

 public:
  Bus bus{patient({.linger = 0s, .on_event = [](const Event&) {}})};
  Bridge bridge;

 private:
  std::jthread thread_;
};

}  // namespace towpath::test
