#include "outline.hpp"

#include <algorithm>
#include <array>

#include "format.hpp"

namespace towpath::mcap {
namespace {

/// Reads forward through a stream's buffer where that is cheaper than seeking.
class Glancer {
 public:
  explicit Glancer(std::istream& input) : input_{input} {}

  /// Nothing if the input has fewer than `size` bytes there.
  std::optional<RecordReader> at(std::uint64_t position, std::size_t size) {
    constexpr std::uint64_t near_bytes = 8192;
    if (position > INT64_MAX) return std::nullopt;
    if (end_ && position >= *end_ && position - *end_ < near_bytes) {
      input_.ignore(static_cast<std::streamsize>(position - *end_));
    } else {
      input_.clear();
      input_.seekg(static_cast<std::streamoff>(position));
    }
    end_.reset();
    if (!input_.read(bytes_.data(), static_cast<std::streamsize>(size))) return std::nullopt;
    end_ = position + size;
    return RecordReader{{bytes_.data(), size}};
  }

 private:
  std::istream& input_;
  std::optional<std::uint64_t> end_;
  std::array<char, 64> bytes_{};
};

/// 0 if the file has no summary, or no end.
std::uint64_t summary_start(std::istream& input) {
  constexpr std::size_t content_bytes = 20;
  constexpr std::size_t ending_bytes = record_prefix_bytes + content_bytes + magic.size();
  const std::streamoff size = input.seekg(0, std::ios::end).tellg();
  Glancer glancer{input};
  auto footer = glancer.at(static_cast<std::uint64_t>(size) - ending_bytes, ending_bytes);
  if (!footer || !footer->rest().ends_with(magic)) return 0;
  footer->raw(record_prefix_bytes);
  return footer->number<std::uint64_t>();
}

}  // namespace

void require_time_left(const Wait& wait) {
  if (wait.stop_token().stop_requested()) throw Exception{Errc::cancelled};
  if (Clock::now() >= wait.deadline()) throw Exception{Errc::timed_out};
}

Outline::Outline(std::istream& input, const Wait& wait) {
  const std::streampos before = input.tellg();
  if (const std::uint64_t summary = summary_start(input)) walk(input, summary, wait);
  if (marks_.empty()) walk(input, magic.size(), wait);
  input.clear();
  input.seekg(before);

  std::ranges::sort(marks_, {}, &Mark::position);
  std::uint64_t earliest = UINT64_MAX;
  for (std::size_t i = marks_.size(); i-- > 0;) {
    marks_[i].time = earliest = std::min(earliest, marks_[i].time);
  }
}

void Outline::walk(std::istream& input, std::uint64_t position, const Wait& wait) {
  constexpr std::uint64_t stretch_bytes = std::uint64_t{64} << 10;
  Glancer glancer{input};
  while (std::optional<RecordReader> prefix = glancer.at(position, record_prefix_bytes)) {
    require_time_left(wait);
    const Opcode opcode{prefix->number<std::uint8_t>()};
    const auto size = prefix->number<std::uint64_t>();
    const std::uint64_t content = position + record_prefix_bytes;
    if (opcode == Opcode::invalid || opcode == Opcode::data_end || size > UINT64_MAX - content)
      return;
    const auto number_at = [&](std::uint64_t offset) {
      std::optional<RecordReader> field = glancer.at(content + offset, sizeof(std::uint64_t));
      return field ? field->number<std::uint64_t>() : UINT64_MAX;
    };
    if (opcode == Opcode::chunk) {
      marks_.push_back({position, number_at(0)});
    } else if (opcode == Opcode::chunk_index) {
      const std::uint64_t time = number_at(0);
      marks_.push_back({number_at(16), time});
    } else if (opcode == Opcode::message) {
      if (marks_.empty() || marks_.back().position / stretch_bytes != position / stretch_bytes) {
        marks_.push_back({position, UINT64_MAX});
      }
      marks_.back() = {position, std::min(marks_.back().time, number_at(6))};
    }
    position = content + size;
  }
}

std::uint64_t Outline::earliest_from(std::uint64_t position) const {
  const auto mark = std::ranges::lower_bound(marks_, position, {}, &Mark::position);
  return mark == marks_.end() ? UINT64_MAX : mark->time;
}

}  // namespace towpath::mcap
