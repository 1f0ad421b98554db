// Calls of the allocator in both processes, libzmq's too, once a stream is under way.
#include <fmt/core.h>

#include <cstdlib>
#include <towpath/towpath.hpp>

#include "bus/payloads.hpp"

namespace {
std::atomic<std::uint64_t> allocations{0};
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): glibc's names
extern "C" void* __libc_malloc(std::size_t size);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

extern "C" void* malloc(std::size_t size) noexcept {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return __libc_malloc(size);
}

namespace bench {
namespace {

constexpr std::uint64_t warm_up = 1'000'000;
constexpr std::uint64_t counted = 5'000'000;

/// Gives the allocations for each message between the warm-up and the last.
class Meter {
 public:
  explicit Meter(double& figure) : figure_{figure} {}
  void count_message() {
    ++messages_;
    if (messages_ == warm_up) before_ = allocations;
    if (messages_ == warm_up + counted) {
      figure_ = static_cast<double>(allocations - before_) / counted;
    }
  }

 private:
  double& figure_;
  std::uint64_t messages_ = 0;
  std::uint64_t before_ = 0;
};

template <typename T, typename Value>
void count_allocations(std::string_view name, const Value& value) {
  Trial trial;
  trial.start([&](Board& board) {
    towpath::Bus bus;
    board.announce(bus.listen("tcp://127.0.0.1:0"));
    const auto publisher = bus.publisher<T>("bench");
    Meter meter{board.figures[0]};
    for (std::uint64_t sent = 0; sent < warm_up + counted; ++sent) {
      publisher.send(value).or_throw();
      meter.count_message();
    }
    publisher.finish().or_throw();
  });
  trial.start([](Board& board) {
    towpath::Bus bus;
    const towpath::ThreadPool pool{1};
    Meter meter{board.figures[1]};
    const auto drained =
        pool.drain(bus.subscribe<T>("bench"), [&](const T& /*value*/) { meter.count_message(); });
    bus.connect(board.address());
    drained.get();
  });
  trial.join();
  fmt::print("{}: {:.4f} allocations a message in the producer, {:.4f} in the consumer\n", name,
             trial.board().figures[0], trial.board().figures[1]);
}

}  // namespace
}  // namespace bench

int main() {
  using namespace bench;
  count_allocations<std::string>("64 B", std::string(64, 'x'));
  count_allocations<Flight>("flights", [](auto& builder) { return build_flight(builder, 1); });
}
