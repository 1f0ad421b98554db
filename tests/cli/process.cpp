#include "process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

namespace towpath::testing {
namespace {

void require_success(bool holds, const std::string& what, int error_number = errno) {
  if (!holds) throw std::system_error{error_number, std::generic_category(), what};
}

}  // namespace

Program::Program(const std::vector<std::string>& arguments, int output) {
  // Input is a socket, so that writing to a child that has gone raises no SIGPIPE.
  std::array<int, 2> in{};
  std::array<int, 2> out{-1, output};
  std::array<int, 2> err{};
  require_success(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in.data()) == 0,
                  "socketpair");
  require_success(output >= 0 || ::pipe2(out.data(), O_CLOEXEC) == 0, "pipe");
  require_success(::pipe2(err.data(), O_CLOEXEC) == 0, "pipe");

  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err[1], STDERR_FILENO);
  const int failure = ::posix_spawnp(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  for (const int descriptor : {in[0], out[1], err[1]}) ::close(descriptor);
  require_success(failure == 0, "cannot start " + arguments[0], failure);

  input_ = in[1];
  if (output < 0) out_.reader = std::jthread{[this, from = out[0]] { gather(out_, from); }};
  err_.reader = std::jthread{[this, from = err[0]] { gather(err_, from); }};
}

Program::~Program() {
  if (pid_ < 0) return;
  signal(SIGKILL);
  wait();
}

void Program::write(std::string_view input) {
  while (!input.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::send(input_, input.data(), input.size(), MSG_NOSIGNAL));
    if (count < 0) return;
    input.remove_prefix(static_cast<std::size_t>(count));
  }
}

void Program::close_input() {
  if (input_ >= 0) ::close(std::exchange(input_, -1));
}

void Program::signal(int number) const {
  if (pid_ <= 0) return;
  ::kill(pid_, number);
  if (number != SIGSTOP) return;
  siginfo_t info{};
  TEMP_FAILURE_RETRY(::waitid(P_PID, static_cast<id_t>(pid_), &info, WSTOPPED | WEXITED | WNOWAIT));
}

Exit Program::wait() {
  close_input();
  int status = 0;
  if (pid_ > 0) TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
  pid_ = -1;
  out_.reader = {};
  err_.reader = {};
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out_.text, err_.text};
}

void Program::gather(Stream& stream, int descriptor) {
  std::array<char, 16'384> buffer{};
  for (ssize_t count = 1; count > 0;) {
    count = TEMP_FAILURE_RETRY(::read(descriptor, buffer.data(), buffer.size()));
    const std::lock_guard lock{mutex_};
    if (count > 0) stream.text.append(buffer.data(), static_cast<std::size_t>(count));
    stream.has_ended = count <= 0;
    changed_.notify_all();
  }
  ::close(descriptor);
}

std::string Program::await(Stream& stream, std::string_view text) {
  std::unique_lock lock{mutex_};
  for (;; changed_.wait(lock)) {
    const std::size_t start = stream.text.find(text);
    if (const std::size_t end = stream.text.find('\n', start); end != std::string::npos) {
      return stream.text.substr(start + text.size(), end - start - text.size());
    }
    if (stream.has_ended) {
      throw std::runtime_error{"it never said \"" + std::string{text} + "\": " + err_.text};
    }
  }
}

Exit run_program(const std::vector<std::string>& arguments, std::string_view input) {
  Program program{arguments};
  program.write(input);
  return program.wait();
}

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "towpath-XXXXXX";
  require_success(::mkdtemp(name.data()) != nullptr, "mkdtemp");
  folder_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string Scratch::write(std::string_view name, std::string_view content) const {
  std::ofstream{path(name), std::ios::binary} << content;
  return path(name);
}

std::string Scratch::read(std::string_view name) const {
  std::ostringstream content;
  content << std::ifstream{path(name), std::ios::binary}.rdbuf();
  return content.str();
}

}  // namespace towpath::testing
