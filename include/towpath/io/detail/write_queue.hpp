#pragma once

#include <iosfwd>
#include <memory>
#include <towpath/io/detail/strand.hpp>

namespace towpath::detail {

/// Where an `AsyncWriter` puts encoded values.
class WriteQueue {
 public:
  explicit WriteQueue(int descriptor);
  explicit WriteQueue(std::ostream& stream);

  [[nodiscard]] Future<void> write(Bytes bytes, const Wait& wait) const;
  void close() const noexcept { strand_->close(); }

 private:
  struct Sink;
  struct Write;

  std::shared_ptr<Strand> strand_;
  std::shared_ptr<Sink> sink_;
};

}  // namespace towpath::detail
