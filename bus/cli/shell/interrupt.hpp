#pragma once

#include <optional>
#include <stop_token>
#include <thread>

namespace towpath::cli {

/// A stop token as something that `poll` can wait for.
class StopEvent {
 public:
  explicit StopEvent(std::stop_token stop);
  ~StopEvent();
  StopEvent(const StopEvent&) = delete;
  StopEvent& operator=(const StopEvent&) = delete;

  /// Waits until `descriptor` has `events`, or an error. False if a stop comes while it has
  /// neither.
  [[nodiscard]] bool await(int descriptor, short events) const;
  [[nodiscard]] bool is_requested() const { return stop_.stop_requested(); }
  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  struct Wake {
    int descriptor;
    void operator()() const;
  };

  std::stop_token stop_;
  int descriptor_;
  std::optional<std::stop_callback<Wake>> callback_;
};

/// Turns SIGINT, SIGTERM and SIGHUP into a stop request; another, half a second or more after the
/// first, ends the process at once. Make it before any other thread, so that they all inherit its
/// signal mask.
class Interrupt {
 public:
  /// With `watch_output`, the closing of the pipe on stdout is a stop request too. With
  /// `leaves_hangup`, SIGHUP is only blocked, for someone else to read.
  explicit Interrupt(bool watch_output, bool leaves_hangup = false);
  ~Interrupt();
  Interrupt(const Interrupt&) = delete;
  Interrupt& operator=(const Interrupt&) = delete;

  [[nodiscard]] std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::stop_source end_;
  /// Made here and not by the watcher, on whose thread a failure would end the process.
  StopEvent ended_{end_.get_token()};
  std::jthread watcher_;
};

}  // namespace towpath::cli
