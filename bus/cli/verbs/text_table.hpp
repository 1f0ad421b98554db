#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "format/text.hpp"

namespace towpath::cli {

/// Columns as wide as their widest cells. With only its heading it prints nothing.
class TextTable {
 public:
  template <typename... Cells>
  explicit TextTable(const Cells&... heading) : widths_(sizeof...(Cells)) {
    add(heading...);
  }

  template <typename... Cells>
  void add(const Cells&... cells) {
    std::vector<std::string>& row =
        rows_.emplace_back(std::vector{printable(fmt::to_string(cells))...});
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (row[i].empty()) row[i] = "-";
      widths_[i] = std::max(widths_[i], row[i].size());
    }
  }

  [[nodiscard]] std::string text() const {
    if (rows_.size() == 1) return {};
    std::string out = "\n";
    for (const std::vector<std::string>& row : rows_) {
      for (std::size_t i = 0; i < row.size(); ++i) {
        out += fmt::format("  {:{}}", row[i], i + 1 < row.size() ? widths_[i] : 0);
      }
      out += '\n';
    }
    return out;
  }

 private:
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace towpath::cli
