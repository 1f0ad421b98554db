#include "lines.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "console.hpp"
#include "json_extent.hpp"

namespace towpath::cli {

Lines::Lines(const std::string& file, const std::stop_token& stop)
    : name_{file == "-" ? "stdin" : file}, stop_{stop} {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to Ctrl-C.
  if (file != "-") descriptor_ = ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) {
    throw Exception{Errc::io_error, fmt::format("cannot read {}: {}", file, system_reason(errno))};
  }
}

Lines::~Lines() {
  if (descriptor_ != STDIN_FILENO) ::close(descriptor_);
}

Result<std::string_view> Lines::next() {
  if (stop_.is_requested()) return Errc::cancelled;
  ++number_;
  std::size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos && !has_ended_) {
    const std::size_t searched = buffer_.size() - start_;
    if (searched > max_line_bytes) {
      return Error{Errc::limit_exceeded, "the line is over 64 MiB; put one message on each line"};
    }
    if (Status more = read_more(); !more) return more.error();
    end = buffer_.find('\n', searched);
  }
  std::string_view line = std::string_view{buffer_}.substr(start_, end - start_);
  start_ = std::min(start_ + line.size() + 1, buffer_.size());
  if (number_ == 1 && (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff"))) {
    return Error{Errc::invalid_argument, "it is not UTF-8 text; save the file as UTF-8"};
  }
  if (number_ == 1 && line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  if (line.empty() && end == std::string::npos) return Errc::closed;
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (number_ == 1 && end == std::string::npos && line.find('\r') != std::string_view::npos) {
    return Error{Errc::invalid_argument,
                 "its lines seem to end in CR alone; save it with LF or CRLF, or end it with LF if "
                 "it is one message"};
  }
  return line;
}

Result<std::string_view> Lines::next_json() {
  if (stop_.is_requested()) return Errc::cancelled;
  number_ += std::exchange(lines_in_value_, 0);
  if (Status found = skip_to_value(); !found) return found.error();
  const auto rest = [this] { return std::string_view{buffer_}.substr(start_); };
  JsonExtent extent;
  std::optional<std::size_t> size = extent.size_in(rest());
  for (; !size && !has_ended_; size = extent.size_in(rest())) {
    if (rest().size() > max_line_bytes) {
      return Error{Errc::limit_exceeded, "the value is over 64 MiB; send smaller messages"};
    }
    if (Status more = read_more(); !more) return more.error();
  }
  const std::string_view value = rest().substr(0, size.value_or(std::string_view::npos));
  start_ += value.size();
  lines_in_value_ = static_cast<std::uint64_t>(std::ranges::count(value, '\n'));
  if (between_ != Between::values) between_ = Between::element_and_comma;
  return value;
}

std::string_view Lines::peek() {
  constexpr std::size_t enough_bytes = std::size_t{64} << 10;
  constexpr std::string_view blanks = " \t\r\n";
  for (;;) {
    std::string_view text = buffer_;
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    const std::size_t end = text.find('\n');
    if (end != std::string_view::npos || has_ended_ || buffer_.size() > enough_bytes) {
      return text.substr(0, text.find_last_not_of(blanks, end) + 1);
    }
    if (!read_more()) return {};
  }
}

Status Lines::skip_to_value() {
  for (;;) {
    const std::string_view rest = std::string_view{buffer_}.substr(start_);
    if (!has_ended_ && rest.size() < byte_order_mark.size() && byte_order_mark.starts_with(rest)) {
      if (Status more = read_more(); !more) return more;
      continue;
    }
    const bool is_in_array = between_ != Between::values;
    if (rest.empty()) {
      if (!is_in_array) return Errc::closed;
      return Error{Errc::truncated, "the input ends before its array does"};
    }
    const char next = rest.front();
    if (JsonExtent::is_blank(next)) {
      if (next == '\n') ++number_;
    } else if (!is_in_array && rest.starts_with(byte_order_mark)) {
      start_ += byte_order_mark.size() - 1;  // files joined with `cat` have one where each began
    } else if (!is_in_array && next == '[') {
      between_ = Between::bracket_and_element;
    } else if (is_in_array && next == ']' && between_ != Between::elements) {
      between_ = Between::values;
    } else if (between_ != Between::element_and_comma) {
      return {};
    } else if (next == ',') {
      between_ = Between::elements;
    } else {
      return Error{Errc::invalid_argument, "bad JSON: expected ',' or ']' after an element"};
    }
    ++start_;
  }
}

/// Drops what has been given out, and adds a piece.
Status Lines::read_more() {
  buffer_.erase(0, std::exchange(start_, 0));
  constexpr std::size_t piece_bytes = std::size_t{64} << 10;
  if (!stop_.await(descriptor_, POLLIN) || stop_.is_requested()) return Errc::cancelled;
  const std::size_t size = buffer_.size();
  buffer_.resize(size + piece_bytes);
  const ssize_t count = ::read(descriptor_, buffer_.data() + size, piece_bytes);
  const int number = errno;
  buffer_.resize(size + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  if (count < 0 && number != EINTR && number != EAGAIN) {
    return Error{Errc::io_error, "cannot read it: " + system_reason(number)};
  }
  has_ended_ = count == 0;
  return {};
}

std::string Lines::place() const { return fmt::format("{}:{}", name_, number_); }

}  // namespace towpath::cli
