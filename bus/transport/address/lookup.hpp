#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "transport/address/address.hpp"
#include "transport/address/resolve.hpp"
#include "transport/loop/doorbell.hpp"

namespace towpath::transport {

/// The numeric addresses of `address`: at least one. Blocks if it has a host name.
[[nodiscard]] Result<std::vector<Address>> addresses_of(const Address& address,
                                                        const Resolve& resolve);

/// `addresses_of` without blocking. A resolver cannot be interrupted, so a host name gets a thread
/// that nobody waits for.
class Lookup {
 public:
  Lookup(const Address& address, const Resolve& resolve, Bell when_done);

  [[nodiscard]] std::optional<Result<std::vector<Address>>> result() const;

 private:
  struct Answer;
  std::shared_ptr<Answer> answer_;
};

}  // namespace towpath::transport
