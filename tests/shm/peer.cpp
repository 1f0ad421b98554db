// The other process of the shared-memory tests: shm_peer ROLE ADDRESS.
#include <sys/mman.h>
#include <sys/resource.h>

#include <csignal>
#include <iostream>
#include <towpath/towpath.hpp>

#include "support.hpp"
#include "transport/transport.hpp"

namespace towpath::test {
namespace {

void say(std::string_view line) { std::cout << line << '\n' << std::flush; }

void await_word() {
  std::string word;
  std::getline(std::cin, word);
}

/// Sends twelve messages, and is killed half way through copying the next.
void die_writing(const std::string& address) {
  Bus bus;
  bus.connect(address);
  const auto out = bus.publisher<SharedBytes>("blobs");
  for (std::uint64_t number = 0; number < 12; ++number) out.send(nth_message(number)).or_throw();
  out.flush().or_throw();

  constexpr std::size_t size = std::size_t{1} << 20;
  auto* const bytes =
      static_cast<std::byte*>(::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::mprotect(bytes + size / 2, size / 4, PROT_NONE);
  std::signal(SIGSEGV, [](int /*number*/) { std::raise(SIGKILL); });
  out.send(SharedBytes{std::make_shared<int>(), {bytes, size}}).or_throw();
  out.flush().or_throw();
}

/// Writes one packet, and at a word as much of a long one as the ring holds.
void overfill_ring(const std::string& address) {
  transport::Transport sockets{{}};
  sockets.connect(address, {}, false);
  std::vector<transport::LinkEvent> events;
  while (events.empty()) sockets.wait(events);
  sockets.send(events[0].link, {numbered(1, 100)});
  await_word();
  sockets.send(events[0].link, {numbered(2, 1'000'000)});
  say("written");
  await_word();
}

/// Joins a group, and holds all that it is given without settling it.
void hold(const std::string& address) {
  Bus bus;
  const auto in = bus.subscribe<SharedBytes>("blobs", {.group = "workers", .prefetch = 100});
  bus.connect(address);
  std::vector<Delivery<SharedBytes>> held;
  for (;;) {
    held.push_back(in.receive().value());
    say("holds " + std::to_string(held.size()));
  }
}

/// Sends one large message, under a limit that leaves no room for a file of this many bytes.
void send_limited(const std::string& address, rlim_t file_bytes) {
  const rlimit limit{file_bytes, file_bytes};
  ::setrlimit(RLIMIT_FSIZE, &limit);
  Bus bus;
  bus.listen(address);
  const auto out = bus.publisher<SharedBytes>("blobs");
  out.send(numbered(1, 3'000'000)).or_throw();
  await_word();
}

}  // namespace
}  // namespace towpath::test

int main(int argc, char** argv) try {
  using namespace towpath::test;
  const std::vector<std::string> words{argv + 1, argv + argc};
  const std::string& role = words.at(0);
  if (role == "die-writing") die_writing(words.at(1));
  if (role == "overfill-ring") overfill_ring(words.at(1));
  if (role == "hold") hold(words.at(1));
  if (role == "send-limited") send_limited(words.at(1), std::stoul(words.at(2)));
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
