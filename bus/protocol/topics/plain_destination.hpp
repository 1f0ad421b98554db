#pragma once

#include "protocol/topics/reliable_destination.hpp"

namespace towpath::protocol {

/// A reliable subscription without a group. It keeps its place while its peer is only silent, and
/// resumes in a later session with nothing repeated. If it was the last destination, it stays on as
/// *vacant*, holding what it had not handled for whoever comes next.
class PlainDestination final : public ReliableDestination {
 public:
  PlainDestination(PublisherState& publisher, const SendFlow& flow, std::uint64_t place_id);

  [[nodiscard]] const SendFlow::Identity& identity() const noexcept { return identity_; }
  /// It has no member, and its subscription may come back to what it was sent.
  [[nodiscard]] bool can_resume() const noexcept { return can_resume_; }
  void vacate() { absence_.cancel(); }
  /// For a subscription that has gone. This may destroy it.
  void stop_waiting();

  [[nodiscard]] Opening opening() const override;
  void add(SendFlow& member) override;
  Status on_settle(SendFlow& member, const wire::Settle& settle) override;
  void remove(SendFlow& member, const Error* lost) override;
  [[nodiscard]] bool awaits_stop() const noexcept override;

 private:
  void dispatch() override;
  [[nodiscard]] std::string why_unsent(std::uint64_t sequence) const override;
  void on_unsent(const Parcel& parcel) override { from_ = std::min(from_, parcel.front()); }
  [[nodiscard]] bool may_expire(const Note& note) const override {
    return note.losses == 0 || !(can_resume_ || is_resuming_);
  }
  void resume(SendFlow& member, std::uint64_t received_below);

  SendFlow::Identity identity_;
  std::uint64_t place_id_;
  /// Nothing before this is unsent.
  std::uint64_t from_ = 0;
  bool can_resume_ = false;
  /// Nothing is sent until the subscription has said what it has.
  bool is_resuming_ = false;
  bool had_stop_ = false;
  Error loss_ = Errc::peer_lost;
  Timer absence_;
};

}  // namespace towpath::protocol
