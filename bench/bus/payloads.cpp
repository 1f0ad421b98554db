#include "bus/payloads.hpp"

#include <sys/prctl.h>

#include <random>
#include <thread>

#include "support/compare.hpp"

namespace bench {
namespace {

constexpr std::size_t steady_count = 5000;
constexpr std::size_t steady_warm_up = 500;

}  // namespace

std::uint64_t checksum(std::string_view payload) {
  std::array<std::uint64_t, 8> sums{};
  std::array<std::uint64_t, 8> words{};
  for (; payload.size() >= sizeof words; payload.remove_prefix(sizeof words)) {
    std::memcpy(words.data(), payload.data(), sizeof words);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < words.size(); ++i) sums[i] += words[i];
  }
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

Payloads::Payloads(std::size_t size) : text_(size, '\0') {
  std::minstd_rand random{1};
  for (std::size_t i = sizeof(std::uint64_t); i < size; ++i) text_[i] = static_cast<char>(random());
  text_sum_ = checksum(text_);
  for (std::uint64_t number = 0; number < 8 && size > largest_string; ++number) {
    std::string stamped = text_;
    std::memcpy(stamped.data(), &number, sizeof number);
    buffers_.emplace_back(std::move(stamped));
  }
}

flatbuffers::Offset<Flight> build_flight(flatbuffers::FlatBufferBuilder& builder,
                                         std::uint64_t number) {
  return CreateFlightDirect(builder, "2001/02/03 04:05", 7, static_cast<int>(number % 3000), "ORD",
                            "SFO");
}

std::uint64_t checksum(const Flight& flight) {
  return static_cast<std::uint64_t>(flight.delay() + flight.distance()) + flight.date()->size() +
         flight.origin()->size() + flight.destination()->size();
}

std::uint64_t flight_checksum(std::uint64_t number) { return 7 + number % 3000 + 16 + 3 + 3; }

Reading::Share& Reading::new_share() {
  const std::lock_guard lock{mutex_};
  return shares_.emplace_back();
}

void Reading::post(Board& board) const {
  board.mark_end();
  for (const Share& share : shares_) {
    board.received += share.count;
    board.received_sum += share.sum;
  }
}

void send_steadily(const std::function<void(const std::string&)>& send) {
  prctl(PR_SET_TIMERSLACK, 1);  // the default 50 us would be most of the figure
  std::string payload(64, ' ');
  Clock::time_point due = Clock::now();
  for (std::size_t sent = 0; sent < steady_count; ++sent) {
    due += std::chrono::microseconds{100};
    std::this_thread::sleep_until(due);
    const Clock::rep stamp = due.time_since_epoch().count();
    std::memcpy(payload.data(), &stamp, sizeof stamp);
    send(payload);
  }
}

void Delays::add(std::string_view payload) {
  Clock::rep stamp = 0;
  std::memcpy(&stamp, payload.data(), sizeof stamp);
  const Clock::duration delay = Clock::now().time_since_epoch() - Clock::duration{stamp};
  microseconds_.push_back(std::chrono::duration<double, std::micro>{delay}.count());
}

void Delays::post(Board& board) const {
  require(microseconds_.size() == steady_count, "every stamped message arrives");
  const std::vector<double> warm{microseconds_.begin() + steady_warm_up, microseconds_.end()};
  board.figures = {quantile(warm, 0.5), quantile(warm, 0.99)};
}

}  // namespace bench
