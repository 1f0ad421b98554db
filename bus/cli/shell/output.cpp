#include "output.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <system_error>

namespace towpath::cli {

Output::Output(const std::stop_token& stop)
    : stop_{stop}, is_terminal_{::isatty(STDOUT_FILENO) != 0} {
  struct stat status{};
  is_file_ = ::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode);
}

Status Output::write(std::string_view& text) const {
  while (!text.empty()) {
    std::string_view piece = text;
    if (!is_file_) {
      // A pipe that is ready takes this much without blocking. Ending the piece at a line's end
      // keeps lines whole after a stop, and apart from those of other writers to the pipe.
      if (!stop_.await(STDOUT_FILENO, POLLOUT)) return Errc::cancelled;
      piece = text.substr(0, PIPE_BUF);
      if (const std::size_t end = piece.rfind('\n'); end != std::string_view::npos) {
        piece = piece.substr(0, end + 1);
      }
    }
    const ssize_t count = ::write(STDOUT_FILENO, piece.data(), piece.size());
    if (count >= 0) {
      text.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EPIPE) {
      return Errc::closed;
    } else if (errno != EINTR && errno != EAGAIN) {
      return Error{Errc::io_error,
                   "cannot write the output: " + std::generic_category().message(errno)};
    }
  }
  return {};
}

bool Output::print(std::string_view text) const {
  const Status written = write(text);
  if (written.code() == Errc::io_error) written.or_throw();
  return written.has_value();
}

}  // namespace towpath::cli
