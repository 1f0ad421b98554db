#include "transport/address/lookup.hpp"

#include <fmt/core.h>

#include <mutex>

#include "runtime/thread.hpp"

namespace towpath::transport {

Result<std::vector<Address>> addresses_of(const Address& address, const Resolve& resolve) {
  if (!address.has_host_name()) return std::vector{address};
  const Result<std::vector<std::string>> hosts = resolve(address.name);
  if (!hosts) return hosts.error();
  if (hosts->empty()) {
    return Error{Errc::unreachable, fmt::format("the host name {} has no address", address.name)};
  }
  std::vector<Address> addresses;
  for (const std::string& host : *hosts) addresses.push_back(address.at(host));
  return addresses;
}

struct Lookup::Answer {
  std::mutex mutex;
  std::optional<Result<std::vector<Address>>> result;
};

Lookup::Lookup(const Address& address, const Resolve& resolve, Bell when_done)
    : answer_{std::make_shared<Answer>()} {
  if (!address.has_host_name()) {
    answer_->result = std::vector{address};
    return;
  }
  try {
    detail::start_thread("towpath-resolve", [answer = answer_, address, resolve,
                                             bell = std::move(when_done)] {
      Result<std::vector<Address>> result = addresses_of(address, resolve);
      {
        const std::lock_guard lock{answer->mutex};
        answer->result = std::move(result);
      }
      bell.ring();
    }).detach();
  } catch (const std::exception& failure) {
    answer_->result =
        Error{Errc::unreachable,
              fmt::format("cannot start a thread to resolve {}: {}", address.name, failure.what())};
  }
}

std::optional<Result<std::vector<Address>>> Lookup::result() const {
  const std::lock_guard lock{answer_->mutex};
  return answer_->result;
}

}  // namespace towpath::transport
