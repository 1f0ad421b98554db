// File descriptors and iostreams, as streams of codecs read and write them.
#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <istream>
#include <ostream>
#include <stop_token>
#include <system_error>
#include <towpath/codecs/detail/buffers.hpp>

namespace towpath::detail {
namespace {

Error system_failure(std::string_view action, int descriptor, int number) {
  return {Errc::io_error,
          fmt::format("cannot {} file descriptor {}: {}", action, descriptor,
                      std::system_category().message(number)),
          {{"errno", std::to_string(number)}}};
}

bool can_end_early(const Wait& wait) {
  return wait.stop_token().stop_possible() || wait.deadline() != Time::max();
}

/// Someone else's descriptor, whose flags are left as they are, and a way to wait for it.
class Descriptor {
 public:
  Descriptor(int number, int wrong_mode, std::string_view use) : number_{number} {
    const int flags = ::fcntl(number, F_GETFL);
    struct stat status{};
    if (flags < 0 || (flags & O_ACCMODE) == wrong_mode || ::fstat(number, &status) != 0) {
      throw Exception{Errc::invalid_argument,
                      fmt::format("file descriptor {} is not open for {}", number, use)};
    }
    mode_ = status.st_mode;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (wake_ >= 0) ::close(wake_);
  }

  [[nodiscard]] int number() const noexcept { return number_; }
  [[nodiscard]] bool is_file() const noexcept { return S_ISREG(mode_); }
  [[nodiscard]] bool is_socket() const noexcept { return S_ISSOCK(mode_); }

  /// Waits until the descriptor is ready for `event`, has ended or has failed.
  Status await(short event, const Wait& wait) {
    if (is_file()) return {};
    const std::stop_token& stop = wait.stop_token();
    if (stop.stop_possible() && wake_ < 0) {
      wake_ = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
      if (wake_ < 0) return system_failure("wait for", number_, errno);
    }
    const std::stop_callback on_stop{stop, [this] { ::eventfd_write(wake_, 1); }};
    const Time deadline = wait.deadline();
    for (;;) {
      std::array<pollfd, 2> watched{{{number_, event, 0}, {wake_, POLLIN, 0}}};
      if (::poll(watched.data(), watched.size(), milliseconds_until(deadline)) < 0) {
        if (errno == EINTR) continue;
        return system_failure("wait for", number_, errno);
      }
      if (watched[0].revents != 0) return {};
      // Emptied before the token is looked at, so a stop that comes now leaves its mark.
      if (eventfd_t count = 0; watched[1].revents != 0) ::eventfd_read(wake_, &count);
      if (stop.stop_requested()) return Errc::cancelled;
      if (Clock::now() >= deadline) return Errc::timed_out;
    }
  }

 private:
  static int milliseconds_until(Time deadline) {
    if (deadline == Time::max()) return -1;
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
  }

  int number_;
  mode_t mode_ = 0;
  int wake_ = -1;
};

/// Repeats a read or write until it moves some bytes, waiting for `event` if it could block.
template <typename F>
Result<std::size_t> transfer(Descriptor& descriptor, short event, const Wait& wait, const F& call) {
  for (bool must_wait = can_end_early(wait);; must_wait = true) {
    if (must_wait) {
      if (Status ready = descriptor.await(event, wait); !ready) return std::move(ready).error();
    }
    if (const ssize_t count = call(); count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR && errno != EAGAIN) {
      return system_failure(event == POLLIN ? "read from" : "write to", descriptor.number(), errno);
    }
  }
}

class DescriptorInput final : public InputDevice {
 public:
  explicit DescriptorInput(int number) : descriptor_{number, O_WRONLY, "reading"} {}

  Result<std::size_t> read(std::span<std::byte> room, std::size_t /*needed*/,
                           const Wait& wait) override {
    return transfer(descriptor_, POLLIN, wait,
                    [&] { return ::read(descriptor_.number(), room.data(), room.size()); });
  }

 private:
  Descriptor descriptor_;
};

/// Pipes have no MSG_NOSIGNAL. The signal is held back, and taken off the thread if we raised it.
ssize_t write_without_sigpipe(int descriptor, ByteView bytes) {
  sigset_t pipe_signal;
  sigset_t before;
  sigset_t pending;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
  const bool was_pending = sigismember(&before, SIGPIPE) == 1 && ::sigpending(&pending) == 0 &&
                           sigismember(&pending, SIGPIPE) == 1;
  const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
  const int failure = errno;
  // A write that the reader's leaving cuts short raises it too.
  if (count < std::ssize(bytes) && !was_pending) {
    const timespec at_once{};
    ::sigtimedwait(&pipe_signal, nullptr, &at_once);
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = failure;
  return count;
}

class DescriptorOutput final : public OutputDevice {
 public:
  explicit DescriptorOutput(int number) : descriptor_{number, O_RDONLY, "writing"} {}

  Result<std::size_t> write(ByteView bytes, const Wait& wait) override {
    const int number = descriptor_.number();
    return transfer(descriptor_, POLLOUT, wait, [&] {
      if (descriptor_.is_file()) return ::write(number, bytes.data(), bytes.size());
      if (descriptor_.is_socket()) {
        return ::send(number, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      }
      // A pipe that is ready promises only this much room, and more could block past the wait.
      const bool must_ration = bytes.size() > PIPE_BUF && can_end_early(wait) &&
                               (::fcntl(number, F_GETFL) & O_NONBLOCK) == 0;
      const std::size_t most = must_ration ? PIPE_BUF : bytes.size();
      return write_without_sigpipe(number, bytes.first(most));
    });
  }

 private:
  Descriptor descriptor_;
};

Error stream_failure(std::string_view action, std::string_view why) {
  return {Errc::io_error, fmt::format("cannot {} the stream: {}", action, why)};
}

constexpr std::string_view failed_state = "it is not open, or has failed";

// Through the stream's buffer, where an end is not a failure and sets no flags.
class IstreamInput final : public InputDevice {
 public:
  explicit IstreamInput(std::istream& stream) : stream_{stream} {}

  Result<std::size_t> read(std::span<std::byte> room, std::size_t needed,
                           const Wait& /*wait*/) override {
    if (stream_.fail()) return stream_failure("read from", failed_state);
    try {
      std::streambuf& buffer = *stream_.rdbuf();
      const std::streamsize count =
          std::clamp(buffer.in_avail(), static_cast<std::streamsize>(needed), std::ssize(room));
      return static_cast<std::size_t>(buffer.sgetn(reinterpret_cast<char*>(room.data()), count));
    } catch (const std::exception& thrown) {
      return stream_failure("read from", thrown.what());
    }
  }

 private:
  std::istream& stream_;
};

class OstreamOutput final : public OutputDevice {
 public:
  explicit OstreamOutput(std::ostream& stream) : stream_{stream} {}

  Result<std::size_t> write(ByteView bytes, const Wait& /*wait*/) override {
    return attempt([&] {
             stream_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
           })
        .transform([&] { return bytes.size(); });
  }
  Status flush() override {
    return attempt([&] { stream_.flush(); });
  }

 private:
  template <typename F>
  Status attempt(const F& operation) {
    try {
      operation();
    } catch (const std::exception& thrown) {
      return stream_failure("write to", thrown.what());
    }
    return stream_.fail() ? stream_failure("write to", failed_state) : Status{};
  }

  std::ostream& stream_;
};

}  // namespace

std::unique_ptr<InputDevice> input_device(int descriptor) {
  return std::make_unique<DescriptorInput>(descriptor);
}
std::unique_ptr<OutputDevice> output_device(int descriptor) {
  return std::make_unique<DescriptorOutput>(descriptor);
}
std::unique_ptr<InputDevice> input_device(std::istream& stream) {
  return std::make_unique<IstreamInput>(stream);
}
std::unique_ptr<OutputDevice> output_device(std::ostream& stream) {
  return std::make_unique<OstreamOutput>(stream);
}

}  // namespace towpath::detail
