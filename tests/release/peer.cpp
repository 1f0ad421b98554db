// A bus that `links` drives, compiled against both this library and the release.
//
// It reads commands, one to a line, and answers each with a line that starts with "ok" or "error".
// Lines about messages, replies and statistics come in between, each named by its first word.
#include <atomic>
#include <cstdint>
#include <iostream>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <towpath/towpath.hpp>

namespace {

using namespace towpath;

template <typename... Words>
void say(const Words&... words) {
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  ((std::cout << words << ' '), ...) << '\n' << std::flush;
}

template <typename T = std::string>
T next(std::istream& words) {
  T word{};
  if (!(words >> word)) throw std::invalid_argument{"the command lacks an argument"};
  return word;
}

std::string or_dash(std::string_view text) { return std::string{text.empty() ? "-" : text}; }

/// Starts with `number`, and can be compressed.
std::string text_of(std::uint64_t number, std::size_t bytes) {
  std::string text = std::to_string(number) + ':';
  while (text.size() < bytes) text += static_cast<char>('a' + (number + text.size()) % 23);
  return text;
}

class Peer {
 public:
  explicit Peer(const std::string& name) : bus_{{.name = name}} {}

  void obey(const std::string& verb, std::istream& words) {
    if (verb == "listen") {
      bus_.listen(next(words));
    } else if (verb == "connect") {
      bus_.connect(next(words));
    } else if (verb == "publish") {
      publish(next(words));
    } else if (verb == "await") {
      publisher_.value().wait_for_subscribers(next<std::size_t>(words)).or_throw();
    } else if (verb == "send") {
      send(words);
    } else if (verb == "flush") {
      publisher_.value().flush().or_throw();
    } else if (verb == "finish") {
      publisher_.value().finish().or_throw();
    } else if (verb == "subscribe") {
      subscribe(words);
    } else if (verb == "drained") {
      drained_.get();
    } else if (verb == "serve") {
      serve();
    } else if (verb == "call") {
      call(next<std::size_t>(words));
    } else if (verb == "stats") {
      tell_peer_stats();
    } else if (verb == "close") {
      bus_.close().or_throw();
    } else {
      throw std::invalid_argument{"no such command: " + verb};
    }
  }

 private:
  void publish(const std::string& compression) {
    PublisherOptions options;
    if (compression == "lz4") options.compression = Compression::lz4;
    if (compression == "zstd") options.compression = Compression::zstd;
    options.on_undelivered = [](const Undelivered& message) {
      say("undelivered", message.id.sequence, message.reason.message());
    };
    publisher_.emplace(bus_.publisher<std::string>("texts", options));
  }

  /// COUNT BYTES KEYS ID: with 0 keys there are no headers, and with an id of 0 none is passed on.
  void send(std::istream& words) {
    const auto count = next<std::uint64_t>(words);
    const auto bytes = next<std::size_t>(words);
    const auto keys = next<std::uint64_t>(words);
    [[maybe_unused]] const auto id = next<std::uint64_t>(words);
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t number = ++sent_;
      Headers headers;
      if (keys != 0) headers = {.key = std::to_string(number % keys), .user = {{"unit", "m"}}};
#ifndef ON_THE_RELEASE
      if (id != 0) headers.id = MessageId{.publisher = id, .sequence = id + number};
#endif
      publisher_.value().send(text_of(number, bytes), headers).or_throw();
    }
  }

  /// GROUP NUMBER TIMES: the handler throws the first TIMES times that it sees message NUMBER.
  void subscribe(std::istream& words) {
    const std::string group = next(words);
    const auto bad = next<std::uint64_t>(words);
    failures_left_ = next<int>(words);
    const auto handle = [this, bad](const std::string& text, const MessageInfo& info) {
      const std::uint64_t number = std::stoull(text);
      if (number == bad && failures_left_-- > 0) {
        say("failing", number);
        throw std::runtime_error{"the database is away"};
      }
      std::string user;
      for (const auto& [name, value] : info.headers().user) user.append(name).append("=") += value;
      say("got", number, text == text_of(number, text.size()) ? text.size() : 0,
          or_dash(info.key()), or_dash(user), info.id().publisher, info.id().sequence,
          info.redelivered(), Clock::now().time_since_epoch().count());
    };
    drained_ = pool_.drain(
        bus_.subscribe<std::string>("texts", {.group = group == "-" ? "" : group}), handle);
  }

  void serve() {
    server_.emplace(bus_.serve<std::string, std::string>(
        "double", pool_, [](const std::string& text) -> Result<std::string> {
          if (text.empty()) return Error{Errc::invalid_argument, "there is nothing to double"};
          return text + text;
        }));
  }

  void call(std::size_t bytes) {
    const std::string text = bytes == 0 ? "" : text_of(1, bytes);
    const std::string reply = bus_.client<std::string, std::string>("double").call(text).get();
    say("reply", reply == text + text ? reply.size() : 0);
  }

  void tell_peer_stats() {
    const std::vector<Stats> peers = bus_.peer_stats().value();
    for (const Stats& peer : peers) {
      for (const PublisherStats& each : peer.publishers) {
        say("publisher", peer.name, each.topic, each.sent, each.total.handled);
        for (const DestinationStats& to : each.destinations) {
          say("destination", to.name, to.members, to.ledger.handled, to.ledger.pending);
        }
      }
      for (const SubscriptionStats& each : peer.subscriptions) {
        say("subscription", peer.name, each.pattern, each.group, each.received, each.handled);
      }
      for (const MethodStats& each : peer.methods) {
        say("method", peer.name, each.name, each.answered, each.failed);
      }
    }
  }

  std::atomic<int> failures_left_ = 0;
  std::uint64_t sent_ = 0;
  ThreadPool pool_{1};
  Bus bus_;
  std::optional<Publisher<std::string>> publisher_;
  std::optional<Server> server_;
  Future<void> drained_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument{"start it through links"};
  Peer peer{argv[1]};
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words{line};
    try {
      peer.obey(next(words), words);
      say("ok");
    } catch (const Exception& error) {
      say("error", to_string(error.code()), error.what());
    }
  }
} catch (const std::exception& error) {
  std::cerr << "release_peer: " << error.what() << '\n';
  return 1;
}
