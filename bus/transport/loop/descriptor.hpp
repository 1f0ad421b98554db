#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace towpath::transport {

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) noexcept : number_{number} {}
  Descriptor(Descriptor&& other) noexcept : number_{other.release()} {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  explicit operator bool() const noexcept { return number_ >= 0; }
  [[nodiscard]] int get() const noexcept { return number_; }
  int release() noexcept { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// Repeats a call that returns -1 for as long as signals interrupt it.
template <typename Call>
auto uninterrupted(Call call) {
  for (;;) {
    const auto result = call();
    if (result != -1 || errno != EINTR) return result;
  }
}

/// What an `errno` value means, with the remedy where it is always the same.
inline std::string errno_text(int number) {
  std::string text = std::generic_category().message(number);
  if (rlimit files{}; number == EMFILE && ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    text += "; raise the limit of " + std::to_string(files.rlim_cur) + " with `ulimit -n`";
  }
  return text;
}

}  // namespace towpath::transport
