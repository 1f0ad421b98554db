#pragma once

#include "protocol/topics/destination.hpp"
#include "protocol/topics/last_values.hpp"

namespace towpath::protocol {

/// A `drop_oldest` subscription or a tap. The log keeps nothing for it that there is no room for,
/// and what it finds missing it counts as dropped.
class LossyDestination final : public Destination {
 public:
  LossyDestination(PublisherState& publisher, const SendFlow& flow, std::uint64_t start);

  /// The first message that it has not been sent.
  [[nodiscard]] std::uint64_t next() const noexcept { return next_; }

  [[nodiscard]] bool is_tap() const noexcept override { return is_tap_; }
  [[nodiscard]] DestinationStats stats() const override;
  [[nodiscard]] Opening opening() const override {
    return {.start = next_, .missed = untold_missed_};
  }
  void accept(std::uint64_t count) override;
  Status on_settle(SendFlow& member, const wire::Settle& settle) override;
  void remove(SendFlow& member, const Error* lost) override;
  void send_stop() override;
  std::uint64_t give_up(const Error& why) override;

 private:
  void dispatch() override;
  bool send_next();
  void skip_to(std::uint64_t sequence);
  void send_all();

  bool is_tap_;
  std::uint64_t start_;
  std::uint64_t next_;
  std::uint64_t untold_drops_ = 0;
  /// The last values that it has yet to be sent, newest first, and how many there were.
  Batches values_;
  std::uint64_t value_count_;
};

}  // namespace towpath::protocol
