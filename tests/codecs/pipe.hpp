#pragma once

#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <towpath/core/bytes.hpp>
#include <utility>

class Pipe {
 public:
  Pipe() { EXPECT_EQ(::pipe(ends_.data()), 0); }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close_read_end();
    close_write_end();
  }

  [[nodiscard]] int read_end() const { return ends_[0]; }
  [[nodiscard]] int write_end() const { return ends_[1]; }
  void close_read_end() { close_end(ends_[0]); }
  void close_write_end() { close_end(ends_[1]); }

  void put(towpath::ByteView bytes) const {
    EXPECT_EQ(::write(write_end(), bytes.data(), bytes.size()), std::ssize(bytes));
  }
  void await_bytes() const {
    pollfd readable{read_end(), POLLIN, 0};
    EXPECT_EQ(::poll(&readable, 1, -1), 1);
  }

 private:
  static void close_end(int& end) {
    if (end >= 0) ::close(std::exchange(end, -1));
  }

  std::array<int, 2> ends_{-1, -1};
};
