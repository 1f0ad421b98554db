// A producer for tests to kill, or whose disk fails.
//   store_peer flood FOLDER PROGRESS ADDRESS   sends until it is killed
//   store_peer failing FOLDER N                its Nth fdatasync fails, once; says what it sees
//   store_peer copying FOLDER                  sends on a Btrfs whose writes fail twice, and kills
//   itself store_peer orphan FOLDER                   opens a store whose killed publisher left a
//   child store_peer sample FOLDER                   makes a store like version1/, and kills itself
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>
#include <towpath/bus/bus.hpp>

#include "messages.hpp"

namespace {

using namespace towpath;
using namespace towpath::testing;

std::atomic<long> syncs_until_failure = 0;
std::atomic<bool> should_hang = false;
std::atomic<bool> is_hanging = false;
std::atomic<bool> is_btrfs = false;
thread_local int write_error = 0;

void flood(const std::string& folder, const std::string& file, const std::string& address) {
  void* memory = ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED,
                        ::open(file.c_str(), O_RDWR), 0);
  if (memory == MAP_FAILED) throw std::runtime_error{"cannot map " + file};
  auto* progress = static_cast<volatile Progress*>(memory);
  Bus bus;
  bus.connect(address);
  const auto numbers =
      bus.publisher<std::string>("numbers", {.store = folder, .store_bytes = numbered_store_bytes});
  for (std::uint64_t next = numbers.stored() + 1, count = 1;; ++next, ++count) {
    numbers.send(numbered(next)).or_throw();
    progress->sent = next;
    if (count == 1) std::cout << "sending\n" << std::flush;
    if (count % 500 != 0) continue;
    numbers.sync().or_throw();
    progress->synced = next;
    if (count == 500) std::cout << "synced\n" << std::flush;
  }
}

void failing(const std::string& folder, long failing_sync) {
  syncs_until_failure = failing_sync;
  Bus bus{{.roll_call = false}};
  const auto numbers = bus.publisher<std::string>("numbers", {.store = folder});
  std::uint64_t confirmed = 0;
  Status stored;
  while ((stored = numbers.send_stored(numbered(confirmed + 1)).result())) ++confirmed;
  std::cout << "confirmed " << confirmed << "\nfirst " << stored.error().message() << "\nthen "
            << to_string(numbers.send("more").code()) << "\nclose "
            << to_string(numbers.close().code()) << '\n';
}

void copying(const std::string& folder) {
  is_btrfs = true;
  Bus bus{{.roll_call = false}};
  const auto out = bus.publisher<std::string>("t", {.store = folder});
  should_hang = true;
  out.send("first").or_throw();
  is_hanging.wait(false);
  for (const int error : {ENOSPC, EIO}) {
    write_error = error;
    std::cout << to_string(out.send("refused").code()) << '\n' << std::flush;
  }
  write_error = 0;
  out.send("small", {.key = "a"}).or_throw();
  out.send(std::string(200'000, 'L'), {.key = "b"}).or_throw();
  static_cast<void>(std::raise(SIGKILL));
}

void orphan(const std::string& folder) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0)
    throw std::runtime_error{"no socket"};
  char word = 0;
  const pid_t publisher = ::fork();
  if (publisher == 0) {
    ::close(ends[0]);
    Bus bus;
    const auto numbers = bus.publisher<std::string>("numbers", {.store = folder});
    if (::fork() != 0) static_cast<void>(std::raise(SIGKILL));
    // The orphan says that it runs, and lasts as long as the first process.
    ::_exit(::write(ends[1], &word, 1) == 1 && ::read(ends[1], &word, 1) == 0 ? 0 : 1);
  }
  ::close(ends[1]);
  if (::waitpid(publisher, nullptr, 0) < 0 || ::read(ends[0], &word, 1) != 1) {
    throw std::runtime_error{"there is no orphan"};
  }
  Bus bus;
  bus.publisher<std::string>("numbers", {.store = folder}).close().or_throw();
}

void sample(const std::string& folder) {
  PublisherOptions options{.store = folder, .store_bytes = 1 << 20, .keep_last = true};
  {
    Bus bus{{.on_event = [](const Event&) {}, .roll_call = false}};
    const auto orders = bus.publisher<first_life::Order>("orders", options);
    const auto billing = bus.subscribe<first_life::Order>("orders", {.group = "billing"});
    const auto send = [&](const char* key, std::string customer, std::int64_t cents) {
      orders.send_stored(first_life::Order{std::move(customer), cents}, {.key = key}).get();
    };
    send("ada", "Ada", 1);
    send("bob", "Bob", 2);
    send("cy", std::string(700 << 10, 'C'), 3);  // so that the first segment's room is needed
    send("cy", "Cy", 4);
    for (int i = 1; i <= 4; ++i) {
      auto order = billing.receive().value();
      order->cents == 2 ? order.reject("no such customer") : order.settle();
    }
    static_cast<void>(orders.flush());
    billing.leave().get();
    while (orders.stats().store->first == 1) std::this_thread::yield();
    send("dee", "Dee", 5);
    send("cy", "Cy", 6);
  }
  options.budget_bytes = 16 << 10;  // for a small intake
  Bus bus{{.roll_call = false}};
  const auto orders = bus.publisher<second_life::Order>("orders", options);
  const auto order = [](std::int64_t cents) { return second_life::Order{"Eve", cents, "new"}; };
  orders.send_stored(order(7), {.key = "eve", .user = {{"region", "eu"}}}).get();
  orders.send_stored(order(8), {.key = "eve", .id = MessageId{0xabc, 80}}).get();
  should_hang = true;
  orders.send(order(9), {.key = "eve"}).or_throw();
  is_hanging.wait(false);
  orders.send(order(10), {.key = "eve"}).or_throw();
  orders.send(order(11), {.key = "fay"}).or_throw();
  static_cast<void>(std::raise(SIGKILL));
}

}  // namespace

// In place of the C library's. As after a real failure, the next call succeeds.
extern "C" int fdatasync(int fildes) {
  while (should_hang) {
    is_hanging = true;
    is_hanging.notify_all();
    ::pause();
  }
  if (--syncs_until_failure != 0) return static_cast<int>(::syscall(SYS_fdatasync, fildes));
  errno = EIO;
  return -1;
}

extern "C" int fstatfs(int fildes, struct statfs* buf) noexcept {
  const auto result = static_cast<int>(::syscall(SYS_fstatfs, fildes, buf));
  if (is_btrfs) buf->f_type = BTRFS_SUPER_MAGIC;
  return result;
}

extern "C" ssize_t pwritev(int fd, const iovec* iovec, int count, off_t offset) {
  if (write_error == 0) return ::syscall(SYS_pwritev, fd, iovec, count, offset, 0L);
  errno = write_error;
  return -1;
}

int main(int argc, char** argv) try {
  const std::vector<std::string> words{argv + 1, argv + argc};
  if (words.at(0) == "flood") flood(words.at(1), words.at(2), words.at(3));
  if (words.at(0) == "failing") failing(words.at(1), std::stol(words.at(2)));
  if (words.at(0) == "copying") copying(words.at(1));
  if (words.at(0) == "orphan") orphan(words.at(1));
  if (words.at(0) == "sample") sample(words.at(1));
} catch (const std::exception& failure) {
  std::cerr << "store_peer: " << failure.what() << '\n';
  return 1;
}
