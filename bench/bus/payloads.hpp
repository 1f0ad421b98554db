#pragma once

#include <cstring>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <towpath/core/bytes.hpp>
#include <vector>

#include "bus/trial.hpp"
#include "flight_towpath.hpp"

// The work that every contender does alike: what is sent, and how it is read.

namespace bench {

/// Reads every byte. The size is a multiple of 64.
[[nodiscard]] std::uint64_t checksum(std::string_view payload);

/// Calls `send(number)`, which returns its payload's checksum, for a fixed time.
template <typename Send>
void send_for_a_while(Board& board, std::size_t size, Send send) {
  const std::uint64_t between_looks = 1 + 65536 / size;
  std::uint64_t number = 0;
  std::uint64_t sum = 0;
  board.mark_start();
  for (const auto end = Clock::now() + std::chrono::milliseconds{400}; Clock::now() < end;) {
    for (const std::uint64_t last = number + between_looks; number < last; ++number) {
      sum += send(number);
    }
  }
  board.sent = number;
  board.sent_sum = sum;
}

/// Payloads of one size. A small one is a string that is stamped anew each time; large ones are
/// shared buffers that take turns.
class Payloads {
 public:
  static constexpr std::size_t largest_string = 1024;

  explicit Payloads(std::size_t size);

  /// Sends for a fixed time through `send(const std::string&)` or `send(const SharedBytes&)`.
  template <typename Send>
  void send_strings(Board& board, Send send) {
    send_for_a_while(board, text_.size(), [&](std::uint64_t number) {
      std::memcpy(text_.data(), &number, sizeof number);
      send(text_);
      return text_sum_ + number;
    });
  }
  template <typename Send>
  void send_buffers(Board& board, Send send) {
    send_for_a_while(board, text_.size(), [&](std::uint64_t number) {
      send(buffers_[number % buffers_.size()]);
      return text_sum_ + number % buffers_.size();
    });
  }
  /// Whichever suits the size, through `send(std::string_view)`.
  template <typename Send>
  void send_views(Board& board, Send send) {
    if (text_.size() <= largest_string) return send_strings(board, send);
    send_buffers(board,
                 [&](const towpath::SharedBytes& buffer) { send(towpath::as_text(buffer)); });
  }

 private:
  std::string text_;
  std::uint64_t text_sum_ = 0;
  std::vector<towpath::SharedBytes> buffers_;
};

flatbuffers::Offset<Flight> build_flight(flatbuffers::FlatBufferBuilder& builder,
                                         std::uint64_t number);
/// Reads every field.
[[nodiscard]] std::uint64_t checksum(const Flight& flight);
[[nodiscard]] std::uint64_t flight_checksum(std::uint64_t number);

/// Counts what a process's threads read, without their sharing a cache line. One to a process.
class Reading {
 public:
  void add(std::uint64_t sum) {
    thread_local Share* mine = nullptr;
    if (mine == nullptr) mine = &new_share();
    ++mine->count;
    mine->sum += sum;
  }
  /// Once reading has ended.
  void post(Board& board) const;

 private:
  struct alignas(64) Share {
    std::uint64_t count = 0;
    std::uint64_t sum = 0;
  };
  Share& new_share();

  std::mutex mutex_;
  std::list<Share> shares_;
};

/// Sends 10,000 messages a second, each stamped with the time at which it was meant to go.
void send_steadily(const std::function<void(const std::string&)>& send);

/// How long stamped messages took, on one thread at a time.
class Delays {
 public:
  void add(std::string_view payload);
  /// The median and the 99th percentile, in microseconds.
  void post(Board& board) const;

 private:
  std::vector<double> microseconds_;
};

}  // namespace bench
