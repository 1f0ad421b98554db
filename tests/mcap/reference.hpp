#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <filesystem>
#include <string>

#include "cli/process.hpp"

namespace towpath::testing {

/// For tests that need the format's own library.
class WithReference : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(MCAP_TEST_FOLDER "/node_modules/@mcap/core")) {
      GTEST_SKIP() << "run `npm ci` in " MCAP_TEST_FOLDER;
    }
  }

  /// What reference.mjs prints.
  static std::string reference(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"node", MCAP_TEST_FOLDER "/reference.mjs"});
    const Exit exit = run_program(arguments);
    EXPECT_EQ(exit.code, 0) << exit.err;
    return exit.out;
  }

  Scratch scratch;
};

/// While it lives, this process can make no file larger, as if the disk were full there.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() { ::setrlimit(RLIMIT_FSIZE, &before_); }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;

 private:
  rlimit before_{};
};

}  // namespace towpath::testing
