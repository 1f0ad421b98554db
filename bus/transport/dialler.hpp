#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "transport/address/lookup.hpp"
#include "transport/backoff.hpp"
#include "transport/dial_attempt.hpp"

namespace towpath::transport {

/// Keeps one link to a target. Each round resolves its name, tries the addresses in turn, each with
/// every trusted key, and, if none gives a link, reports one trouble; a pause follows every round
/// and every link.
class Dialler final : public Endpoint {
 public:
  /// Starts an attempt on a numeric address, as `dial_socket` does.
  using Dial = std::function<std::unique_ptr<DialAttempt>(Endpoint& owner, const Target& target)>;

  Dialler(Loop& loop, Target target, Dial dial);

  bool serve(bool has_news) override;
  void send(LinkId link, std::span<const Packet> burst) override;
  void drop(LinkId link) override;
  void confirm() override { backoff_.reset(); }
  void trust(const std::vector<PublicKey>& keys) override { target_.trusted = keys; }
  [[nodiscard]] std::uint64_t bytes_received(LinkId /*link*/) const override {
    return attempt_->bytes_received();
  }

  [[nodiscard]] bool is_linked() const { return link_.has_value(); }

 private:
  bool advance_attempt(bool has_news);
  void await_addresses();
  void try_next_address();
  void note(Error failure);
  void pause();

  Target target_;
  const Dial dial_;
  Backoff backoff_;
  /// The end of the pause, or of the attempt's time to shake hands; or the link's next turn.
  Time deadline_ = Time::min();
  std::optional<Lookup> lookup_;
  std::deque<Target> untried_;
  /// What the last attempt dialled.
  Target tried_;
  std::optional<Error> failure_;
  std::unique_ptr<DialAttempt> attempt_;
  std::optional<LinkId> link_;
  std::vector<Packet> packets_;
};

}  // namespace towpath::transport
