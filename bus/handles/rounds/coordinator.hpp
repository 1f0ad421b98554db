#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "handles/rounds/terms.hpp"

namespace towpath::rounds {

using SeatCall = Call<SeatItems, SeatItems>;
using StepCall = Call<SharedBytes, SharedBytes, RawCodec, RawCodec>;

struct Round {
  SharedBytes input;
  Promise<std::vector<SharedBytes>> promise;
  /// Ends with the round's `Wait`.
  Future<void> timer = {};
  std::uint64_t number = 0;
  /// By rank; an output is never empty.
  std::vector<SharedBytes> outputs = {};
  std::size_t missing = 0;
};

/// Who holds each rank, and how far each round has come. For one thread.
class Coordinator {
 public:
  Coordinator(std::string name, std::size_t workers);

  struct Claim {
    std::size_t rank;
    std::uint64_t ticket;
  };
  /// Nothing if the call was refused.
  std::optional<Claim> on_claim(const SeatCall& call);
  void on_echo(const Claim& claim, std::uint64_t probe);
  void on_gone(const Claim& claim);
  void on_step(const StepCall& call);

  void start(const std::shared_ptr<Round>& round);
  /// `why` is `timed_out` or `cancelled`. Harmless for a round that has ended.
  void interrupt(const Round& round, Errc why);
  Future<void> stop();
  void close();

 private:
  struct Claimant {
    SeatCall call;
    std::uint64_t ticket;
  };
  struct Rank {
    /// The first holds the rank.
    std::deque<Claimant> claimants;
    /// The holder's request for an input.
    std::optional<StepCall> idle;
    /// The round whose input the holder has; 0 for none.
    std::uint64_t working_on = 0;
    bool was_held = false;
  };

  void seat_first(Rank& rank);
  void take_output(std::size_t rank, const StepCall& call, const Headers& headers);
  void give_work(std::size_t number);
  void finish(const Round& round, Result<std::vector<SharedBytes>> outcome);
  void advance();
  [[nodiscard]] Error expiry(const Round& round) const;

  std::string name_;
  std::vector<Rank> ranks_;
  std::deque<std::shared_ptr<Round>> rounds_;  // the first is under way
  std::uint64_t last_round_ = 0;
  std::uint64_t last_ticket_;
  std::size_t claims_ = 0;
  std::optional<Promise<void>> stopped_;
  bool is_closed_ = false;
};

}  // namespace towpath::rounds
