#pragma once

#include "support/buses.hpp"

namespace towpath::test {

/// Two buses on loopback TCP, and a pool that outlives them.
struct Ends {
  explicit Ends(BusOptions server_options = {}, BusOptions caller_options = {})
      : server{std::move(server_options)},
        caller{std::move(caller_options)},
        address{server.listen("tcp://127.0.0.1:0")} {
    caller.connect(address);
  }

  ThreadPool pool{2};
  Bus server;
  Bus caller;
  std::string address;
};

/// Holds whoever passes until it is opened, and tells of each arrival.
class Gate {
 public:
  void pass() const {
    arrivals_.send(true).or_throw();
    EXPECT_EQ(opened_.receive(patience).code(), Errc::closed);
  }
  void await_arrival() const { arrivals_.receive(patience).or_throw(); }
  void open() const { opened_.close(); }

 private:
  Channel<bool> arrivals_{1024};
  Channel<bool> opened_;
};

inline Status await_stop(const std::stop_token& stop) {
  const Status slept = sleep_async({patience, stop}).result();
  return slept.code() == Errc::cancelled ? Errc::ok : Errc::timed_out;
}

/// Returns once all that `caller` has sent so far has reached its peers, and the reverse.
inline void catch_up(const Bus& caller) {
  // Twice, since a question by the control lane can share a frame with what it overtakes.
  for (int trip = 0; trip < 2; ++trip) caller.peer_stats(patience).or_throw();
}

inline testing::AssertionResult says(const Error& error, std::string_view text) {
  if (error.message().find(text) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the message is: " << error.message();
}

}  // namespace towpath::test
