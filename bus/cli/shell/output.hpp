#pragma once

#include <cstddef>
#include <string_view>
#include <towpath/core/result.hpp>

#include "interrupt.hpp"

namespace towpath::cli {

/// Standard output with no buffer, so that its user knows exactly what was written.
class Output {
 public:
  explicit Output(const std::stop_token& stop = {});

  /// Removes from `text` what it writes, which is everything unless it fails: `closed` if the
  /// reader has gone, `cancelled` if a stop comes while the reader is not reading, or `io_error`.
  Status write(std::string_view& text) const;
  /// Throws for `io_error`. False if the reader has gone or a stop came.
  bool print(std::string_view text) const;

  [[nodiscard]] bool is_terminal() const { return is_terminal_; }

 private:
  StopEvent stop_;
  bool is_terminal_;
  bool is_file_ = false;
};

}  // namespace towpath::cli
