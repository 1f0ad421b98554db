#include "protocol/wire/names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "protocol/wire/limits.hpp"

namespace towpath::protocol {
namespace {

/// Removes the first segment of `name`, and its dot.
std::string_view next_segment(std::string_view& name) noexcept {
  const std::string_view segment = name.substr(0, name.find('.'));
  name.remove_prefix(std::min(segment.size() + 1, name.size()));
  return segment;
}

/// Empty for a good name.
std::string_view name_fault(std::string_view name, bool is_pattern) {
  if (name.empty()) return "is empty; use dotted words, such as \"orders.eu\"";
  if (std::ranges::any_of(name, [](unsigned char byte) { return byte <= ' ' || byte == 0x7F; })) {
    return "holds white space or a control character; separate its words with dots";
  }
  if (name.starts_with('.') || name.ends_with('.') || name.find("..") != name.npos) {
    return "has an empty segment; remove the extra dot";
  }
  while (!name.empty()) {
    const std::string_view segment = next_segment(name);
    if (segment.find_first_of("*>") == segment.npos) continue;
    if (!is_pattern) return "holds '*' or '>', which only a subscription's pattern may";
    if (segment.size() > 1) return "has a wildcard inside a segment; write it alone, as in \"a.*\"";
    if (segment == ">" && !name.empty()) return "has '>' before its end; use '*' for one segment";
  }
  return {};
}

Status check_name_or_pattern(std::string_view what, std::string_view name, bool is_pattern) {
  if (name.size() > max_name_bytes) {
    return Error{Errc::invalid_argument,
                 fmt::format("the {} {:?}... has {} bytes, over the limit of {}; shorten it", what,
                             name.substr(0, 32), name.size(), max_name_bytes)};
  }
  const std::string_view fault = name_fault(name, is_pattern);
  if (fault.empty()) return {};
  return Error{Errc::invalid_argument, fmt::format("the {} {:?} {}", what, name, fault)};
}

/// The fewest letters to add, remove or replace, leaving case aside.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  const auto lower = [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  };
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (lower(letter) == lower(to[i - 1]) ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// `pattern` with each wildcard replaced by what stands in its place in `name`.
std::string filled_in(std::string_view pattern, std::string_view name) {
  std::string filled;
  while (!pattern.empty()) {
    const std::string_view wanted = next_segment(pattern);
    const std::string_view rest = name;
    const std::string_view there = next_segment(name);
    if (!filled.empty()) filled += '.';
    filled += there.empty() ? wanted : wanted == "*" ? there : wanted == ">" ? rest : wanted;
  }
  return filled;
}

bool has_one_segment_more(std::string_view longer, std::string_view shorter) {
  const std::size_t first_dot = longer.find('.');
  return first_dot != longer.npos && (longer.substr(first_dot + 1) == shorter ||
                                      longer.substr(0, longer.rfind('.')) == shorter);
}

}  // namespace

Status check_name(std::string_view what, std::string_view name) {
  return check_name_or_pattern(what, name, false);
}

Status check_pattern(std::string_view pattern) {
  return check_name_or_pattern("pattern", pattern, true);
}

bool matches(std::string_view pattern, std::string_view topic) noexcept {
  while (!pattern.empty() && !topic.empty()) {
    const std::string_view wanted = next_segment(pattern);
    if (wanted == ">") return true;
    if (next_segment(topic) != wanted && wanted != "*") return false;
  }
  return pattern.empty() && topic.empty();
}

bool covers(std::string_view pattern, std::string_view other) noexcept {
  // Taken as a topic, `other` has a wildcard matched only by another; but '*' is less than '>'.
  return matches(pattern, other) && (pattern.ends_with('>') || !other.ends_with('>'));
}

bool is_near_miss(std::string_view wanted, std::string_view name) {
  if (matches(wanted, name)) return false;
  const std::string meant = filled_in(wanted, name);
  if (has_one_segment_more(meant, name) || has_one_segment_more(name, meant)) return true;
  const std::size_t allowed = std::min<std::size_t>(2, std::min(wanted.size(), name.size()) / 3);
  return meant.size() <= name.size() + allowed && name.size() <= meant.size() + allowed &&
         edit_distance(meant, name) <= allowed;
}

std::string_view stem(std::string_view pattern) noexcept {
  return pattern.substr(0, pattern.find_first_of("*>"));
}

std::vector<std::string_view> stems_for(std::string_view topic) {
  std::vector<std::string_view> stems{"", topic};
  for (std::size_t dot = topic.find('.'); dot != topic.npos; dot = topic.find('.', dot + 1)) {
    stems.push_back(topic.substr(0, dot + 1));
  }
  return stems;
}

}  // namespace towpath::protocol
