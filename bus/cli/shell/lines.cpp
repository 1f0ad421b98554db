#include "lines.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace towpath::cli {

Lines::Lines(const std::string& file, const std::stop_token& stop)
    : name_{file == "-" ? "stdin" : file}, stop_{stop} {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to Ctrl-C.
  if (file != "-") descriptor_ = ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) {
    throw Exception{Errc::io_error, fmt::format("cannot read {}: {}", file,
                                                std::generic_category().message(errno))};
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
    buffer_.erase(0, std::exchange(start_, 0));
    const std::size_t searched = buffer_.size();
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
  return line;
}

Status Lines::read_more() {
  constexpr std::size_t piece_bytes = std::size_t{64} << 10;
  if (!stop_.await(descriptor_, POLLIN) || stop_.is_requested()) return Errc::cancelled;
  const std::size_t size = buffer_.size();
  buffer_.resize(size + piece_bytes);
  const ssize_t count = ::read(descriptor_, buffer_.data() + size, piece_bytes);
  if (count < 0 && errno != EINTR && errno != EAGAIN) {
    return Error{Errc::io_error, "cannot read it: " + std::generic_category().message(errno)};
  }
  buffer_.resize(size + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  has_ended_ = count == 0;
  return {};
}

std::string Lines::place() const { return fmt::format("{}:{}", name_, number_); }

}  // namespace towpath::cli
