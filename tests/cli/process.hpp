#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace towpath::testing {

struct Exit {
  int code = 0;  ///< Minus the signal's number, if one killed it.
  std::string out;
  std::string err;
};

/// A child process whose output is gathered as it comes. Destruction kills it if it still runs.
class Program {
 public:
  /// With `output`, that descriptor is the child's stdout, and is closed here.
  explicit Program(const std::vector<std::string>& arguments, int output = -1);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  void write(std::string_view input);
  void close_input();
  /// After `SIGSTOP` it waits until every thread has stopped.
  void signal(int number) const;

  /// The rest of the first whole line that has `text`. Throws if the stream ends without one.
  std::string await_out(std::string_view text) { return await(out_, text); }
  std::string await_err(std::string_view text) { return await(err_, text); }

  /// Closes its input and waits for it to end.
  Exit wait();

 private:
  struct Stream {
    std::string text;
    bool has_ended = false;
    std::jthread reader;
  };

  void gather(Stream& stream, int descriptor);
  std::string await(Stream& stream, std::string_view text);

  pid_t pid_ = -1;
  int input_ = -1;
  std::mutex mutex_;
  std::condition_variable changed_;
  Stream out_;
  Stream err_;
};

Exit run_program(const std::vector<std::string>& arguments, std::string_view input = {});

/// A new folder, which destruction removes.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] std::string path(std::string_view name) const { return folder_ / name; }
  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view content) const;
  [[nodiscard]] std::string read(std::string_view name) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace towpath::testing
