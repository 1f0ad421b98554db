#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "bus/trial.hpp"

namespace bench {

/// One way to move messages: a role for the producer's process, and one for each consumer's.
struct Contender {
  std::string name;
  std::function<void(Board&)> produce;
  std::function<void(Board&)> consume;
  /// Starts whatever else it needs, such as a broker, in the same trial.
  std::function<void(Board&)> serve = {};
  /// Its consumers share the messages, where otherwise each gets all.
  bool shares = false;
};

Contender towpath_stream(std::size_t size, int subscribers = 1);
/// Large messages, each written into a buffer of the bus's.
Contender towpath_borrowed(std::size_t size);
/// 64 B messages to a group, with this many different keys.
Contender towpath_group(std::size_t keys, int members);
Contender towpath_flights();
Contender towpath_steady();

Contender zeromq_stream(std::size_t size);
Contender zeromq_zero_copy(std::size_t size);
Contender zeromq_with_workers(std::size_t size);
Contender zeromq_fan_out(std::size_t size, int subscribers);
Contender zeromq_flights();
Contender zeromq_steady();

Contender nng_stream(std::size_t size);
Contender nats_stream(std::size_t size);
Contender grpc_stream(std::size_t size);
Contender tcp_stream(std::size_t size);
/// These two use fixed paths in /tmp and /dev/shm.
Contender zenoh_stream(std::size_t size);
Contender iceoryx_stream(std::size_t size);

}  // namespace bench
