#pragma once

#include <gtest/gtest.h>

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "transport/loop/descriptor.hpp"
#include "transport/transport.hpp"

namespace towpath::transport::testing {

using Kind = LinkEvent::Kind;
using namespace std::chrono_literals;

/// Only a failing test waits this long.
inline constexpr auto patience = 60s;

/// A transport with a thread that polls it. The waiting calls throw when patience runs out.
class Peer : public Transport {
 public:
  explicit Peer(Security security = {}, Resolve resolve = resolve_host);
  ~Peer();

  void dial(std::string_view address, const std::optional<PublicKey>& key = {}) {
    connect(address, key ? std::vector{*key} : std::vector<PublicKey>{}, false);
  }
  void say(LinkId link, std::string text) { send(link, {SharedBytes{std::move(text)}}); }

  LinkEvent next();
  /// The next event, which must be of `kind`.
  LinkEvent expect(Kind kind);
  /// The same, after any troubles.
  LinkEvent await(Kind kind);
  /// The head of the next event, which must be a packet.
  std::string hear();

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<LinkEvent> events_;
  std::jthread thread_;
};

struct Ends {
  LinkId dialled = 0;
  LinkId accepted = 0;
};

/// Waits for the link that `client` is dialling, and has it speak.
Ends greet(Peer& client, Peer& server);

inline void poll_once(Transport& transport, Time deadline, std::vector<LinkEvent>& events) {
  transport.set_deadline(deadline);
  transport.wait(events);
}

/// Polls on this thread until an event of `kind`, and returns all up to it.
std::vector<LinkEvent> poll_until(Transport& transport, Kind kind);

/// What `action` throws; `failed` if it throws nothing.
Error thrown_by(const std::function<void()>& action);
::testing::AssertionResult says(const std::optional<Error>& error, Errc code,
                                std::string_view words);

class Folder {
 public:
  Folder();
  ~Folder();
  [[nodiscard]] std::string operator/(std::string_view name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Runs a test on each of tcp, ipc and inproc.
class EachScheme : public ::testing::TestWithParam<std::string> {
 protected:
  [[nodiscard]] std::string fresh_address() const;

 private:
  Folder folder_;
};

inline auto all_schemes() { return ::testing::Values("tcp", "ipc", "inproc"); }
inline std::string scheme_name(const ::testing::TestParamInfo<std::string>& info) {
  return info.param;
}

Descriptor raw_connection(const std::string& address);
std::string port_of(const std::string& address);

}  // namespace towpath::transport::testing
