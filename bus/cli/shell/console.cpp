#include "console.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <utility>

#include "format/text.hpp"

namespace towpath::cli {
namespace {

void write_over_progress(std::string text, bool is_progress) {
  static std::mutex mutex;
  static bool shows_progress = false;
  const std::lock_guard lock{mutex};
  if (std::exchange(shows_progress, is_progress)) text.insert(0, "\r\x1b[K");
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace

void note(std::string_view text) { write_over_progress(printable(text) + '\n', false); }

void show_progress(std::string_view text) {
  if (::isatty(STDERR_FILENO) != 0) write_over_progress(printable(text), !text.empty());
}

std::string system_reason(int number) {
  std::string text = std::generic_category().message(number);
  if (rlimit files{}; number == EMFILE && ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    text += fmt::format("; raise the limit of {} with `ulimit -n`", files.rlim_cur);
  }
  return text;
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace towpath::cli
