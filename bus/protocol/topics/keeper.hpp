#pragma once

#include <memory>
#include <string_view>

#include "control_generated.h"

namespace towpath::protocol {

class ReceiveFlow;

/// The group in which relays with a store take messages. A publisher leaves it to that group to
/// wait for its `required_groups` and `min_destinations`.
inline constexpr std::string_view keepers_group = "towpath.relay";

/// Follows the flows of a relay's subscription in that group. Called during a step.
class Keeper {
 public:
  virtual ~Keeper() = default;
  virtual void on_open(const std::shared_ptr<ReceiveFlow>& flow, const wire::Open& open) = 0;
  /// Its publisher waits for `SubscriptionState::confirm_stop`.
  virtual void on_stop(const std::shared_ptr<ReceiveFlow>& flow) = 0;
  virtual void on_loss(const ReceiveFlow& flow, bool may_return) = 0;
  /// Also after `on_loss`.
  virtual void on_end(const ReceiveFlow& flow) = 0;
};

}  // namespace towpath::protocol
