#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <towpath/codecs/registry.hpp>

namespace towpath::detail {
namespace {

constexpr std::size_t max_layers = 16;

std::string_view without_spaces(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(spaces)));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

}  // namespace

void check_layer_name(std::string_view name, const std::vector<std::string>& names) {
  constexpr std::string_view allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:";
  if (name.empty() || name.find_first_not_of(allowed) != std::string_view::npos) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("{:?} cannot name a layer; use letters, digits and _-.:", name)};
  }
  if (std::ranges::find(names, name) != names.end()) {
    throw Exception{Errc::already_exists,
                    fmt::format("there is already a layer {:?}; choose another name", name)};
  }
}

std::vector<std::size_t> find_layers(std::string_view stack,
                                     const std::vector<std::string>& names) {
  std::vector<std::size_t> layers;
  if (without_spaces(stack).empty()) return layers;
  for (std::size_t start = 0; start <= stack.size();) {
    if (layers.size() == max_layers) {
      throw Exception{Errc::limit_exceeded,
                      fmt::format("a stack of codecs may have at most {} layers", max_layers)};
    }
    const std::size_t end = std::min(stack.find('|', start), stack.size());
    const std::string_view name = without_spaces(stack.substr(start, end - start));
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
      throw Exception{Errc::not_found, fmt::format("there is no layer {:?}; join any of {} with |",
                                                   name.substr(0, 100), fmt::join(names, ", "))};
    }
    layers.insert(layers.begin(), static_cast<std::size_t>(found - names.begin()));
    start = end + 1;
  }
  return layers;
}

}  // namespace towpath::detail
