#include "large_defaults.hpp"

#include <fmt/format.h>

#include <sstream>

namespace towpath::detail {
namespace {

constexpr std::string_view defaults_mark{"\0towpath.defaults\n", 18};

}  // namespace

std::optional<LargeDefaults> large_defaults_of(ByteView schema) {
  const std::size_t mark = as_text(schema).rfind(defaults_mark);
  if (mark == std::string_view::npos) return std::nullopt;
  std::istringstream lines{std::string{as_text(schema).substr(mark + defaults_mark.size())}};
  lines.imbue(std::locale::classic());
  LargeDefaults defaults;
  std::string table;
  std::uint16_t offset = 0;
  for (std::uint64_t value = 0; lines >> table >> offset >> value;)
    defaults[{table, offset}] = value;
  return defaults;
}

SharedBytes with_large_defaults(ByteView schema, const LargeDefaults& defaults) {
  std::string bytes{as_text(schema)};
  bytes += defaults_mark;
  for (const auto& [field, value] : defaults) {
    bytes += fmt::format("{} {} {}\n", field.first, field.second, value);
  }
  return SharedBytes::copy_of(as_bytes(bytes));
}

}  // namespace towpath::detail
