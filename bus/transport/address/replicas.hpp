#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "transport/dialler.hpp"

namespace towpath::transport {

/// Keeps a dialler for each address of a host name, which it resolves again about every second.
/// An address that leaves the name keeps its link for as long as that lasts, since a replica that
/// is shutting down still has work to settle.
class Replicas final : public Endpoint {
 public:
  Replicas(Loop& loop, Target target);

  bool serve(bool has_news) override;
  void trust(const std::vector<PublicKey>& keys) override;
  [[nodiscard]] std::vector<LinkId> links() const override;

 private:
  void follow(const std::vector<Address>& addresses);

  Target target_;
  Backoff backoff_;
  Time next_lookup_ = Time::min();
  std::optional<Lookup> lookup_;
  std::map<std::string, std::unique_ptr<Dialler>> diallers_;
};

}  // namespace towpath::transport
