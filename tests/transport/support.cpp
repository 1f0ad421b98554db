#include "support.hpp"

#include <cstdlib>

#include "support/loopback.hpp"
#include "transport/address/address.hpp"

namespace towpath::transport::testing {
namespace {

LinkEvent of_kind(LinkEvent event, Kind kind) {
  if (event.kind == kind) return event;
  throw std::runtime_error{"expected event " + std::to_string(static_cast<int>(kind)) + ", got " +
                           std::to_string(static_cast<int>(event.kind)) + " " +
                           (event.error ? event.error->message() : "")};
}

}  // namespace

Peer::Peer(Security security, Resolve resolve)
    : Transport{std::move(security), std::move(resolve)},
      thread_{[this](const std::stop_token& stop) {
        for (std::vector<LinkEvent> events; !stop.stop_requested(); events.clear()) {
          poll_once(*this, Time::max(), events);
          const std::lock_guard lock{mutex_};
          for (LinkEvent& event : events) events_.push_back(std::move(event));
          arrived_.notify_all();
        }
      }} {}

Peer::~Peer() {
  thread_.request_stop();
  wake();
}

LinkEvent Peer::next() {
  std::unique_lock lock{mutex_};
  if (!arrived_.wait_for(lock, patience, [&] { return !events_.empty(); })) {
    throw std::runtime_error{"no event came"};
  }
  LinkEvent event = std::move(events_.front());
  events_.pop_front();
  return event;
}

LinkEvent Peer::expect(Kind kind) { return of_kind(next(), kind); }

LinkEvent Peer::await(Kind kind) {
  const Time limit = Clock::now() + patience;
  for (;;) {
    LinkEvent event = next();
    if (event.kind != Kind::trouble || Clock::now() > limit) return of_kind(std::move(event), kind);
  }
}

std::string Peer::hear() { return std::string{as_text(expect(Kind::packet).packet.head.view())}; }

Ends greet(Peer& client, Peer& server) {
  const LinkId dialled = client.await(Kind::dialled).link;
  client.say(dialled, "hello");
  const LinkId accepted = server.await(Kind::accepted).link;
  EXPECT_EQ(server.hear(), "hello");
  return {dialled, accepted};
}

std::vector<LinkEvent> poll_until(Transport& transport, Kind kind) {
  const Time limit = Clock::now() + patience;
  std::vector<LinkEvent> events;
  for (std::size_t seen = 0; Clock::now() < limit;) {
    poll_once(transport, limit, events);
    for (; seen < events.size(); ++seen) {
      if (events[seen].kind == kind) return events;
    }
  }
  throw std::runtime_error{"the event never came"};
}

Error thrown_by(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& failure) {
    return failure.error();
  }
  return {Errc::failed, "nothing was thrown"};
}

::testing::AssertionResult says(const std::optional<Error>& error, Errc code,
                                std::string_view words) {
  if (!error) return ::testing::AssertionFailure() << "no error";
  if (error->code() == code && error->message().find(words) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << to_string(error->code()) << ": " << error->message();
}

Folder::Folder() {
  std::string pattern = std::filesystem::temp_directory_path() / "towpath-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw std::runtime_error{errno_text(errno)};
  path_ = pattern;
}

Folder::~Folder() { remove_all(path_); }

std::string EachScheme::fresh_address() const {
  return GetParam() == "tcp" ? test::any_own_port() : GetParam() + "://" + folder_ / "bus";
}

Descriptor raw_connection(const std::string& address) {
  SocketAddress where = SocketAddress::of(Address::parse(address)).value();
  Descriptor socket{::socket(where.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (::connect(socket.get(), where.get(), where.size) != 0) {
    throw std::runtime_error{errno_text(errno)};
  }
  return socket;
}

std::string port_of(const std::string& address) { return address.substr(address.rfind(':') + 1); }

}  // namespace towpath::transport::testing
