#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "protocol/topics/ranges.hpp"
#include "protocol/topics/records.hpp"

namespace towpath::protocol {

using Batches = std::vector<std::shared_ptr<const Batch>>;

/// The newest message of each key, for `keep_last`. Messages without a key count as one key. Past
/// `limit` bytes, the key that was sent longest ago is evicted.
class LastValues {
 public:
  explicit LastValues(std::size_t limit) noexcept : limit_{limit} {}

  /// Batches come in the order of their sequence numbers.
  void add(const std::shared_ptr<const Batch>& batch);
  /// In order, each as a batch of one.
  [[nodiscard]] Batches within(Range range) const;
  [[nodiscard]] Batches before(std::uint64_t sequence) const { return within({0, sequence}); }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  /// How many keys were evicted.
  std::uint64_t evicted = 0;

 private:
  void erase(std::uint64_t sequence);

  std::size_t limit_;
  std::size_t bytes_ = 0;
  std::map<std::uint64_t, std::shared_ptr<const Batch>> values_;  // by sequence number
  std::unordered_map<std::string_view, std::uint64_t> by_key_;    // the text is in the value
};

}  // namespace towpath::protocol
