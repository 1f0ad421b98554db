// Calls of the allocator in both processes, libzmq's too, once a stream is under way.
#include <fmt/core.h>

#include <cstdlib>
#include <thread>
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

struct Load {
  std::uint64_t warm_up;
  std::uint64_t counted;
  towpath::Duration gap;
};
constexpr Load flood{1'000'000, 5'000'000, {}};
constexpr Load trickle{400, 400, std::chrono::milliseconds{5}};

/// Gives the allocations for each message between the warm-up and the last.
class Meter {
 public:
  Meter(double& figure, const Load& load) : figure_{figure}, load_{load} {}
  void count_message() {
    ++messages_;
    if (messages_ == load_.warm_up) before_ = allocations;
    if (messages_ == load_.warm_up + load_.counted) {
      figure_ = static_cast<double>(allocations - before_) / static_cast<double>(load_.counted);
    }
  }

 private:
  double& figure_;
  Load load_;
  std::uint64_t messages_ = 0;
  std::uint64_t before_ = 0;
};

template <typename T, typename Value>
void count_allocations(std::string_view name, const Value& value, const Load& load) {
  Trial trial;
  trial.start([&](Board& board) {
    towpath::Bus bus;
    board.announce(bus.listen("tcp://127.0.0.1:0"));
    const auto publisher = bus.publisher<T>("bench");
    Meter meter{board.figures[0], load};
    for (std::uint64_t sent = 0; sent < load.warm_up + load.counted; ++sent) {
      publisher.send(value).or_throw();
      meter.count_message();
      std::this_thread::sleep_for(load.gap);
    }
    publisher.finish().or_throw();
  });
  trial.start([&](Board& board) {
    towpath::Bus bus;
    const towpath::ThreadPool pool{1};
    Meter meter{board.figures[1], load};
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
  count_allocations<std::string>("64 B", std::string(64, 'x'), flood);
  count_allocations<std::string>("64 B, each alone", std::string(64, 'x'), trickle);
  count_allocations<Flight>(
      "flights", [](auto& builder) { return build_flight(builder, 1); }, flood);
}
