#include "cli/command.hpp"

#include <csignal>

#include "mcap/format.hpp"

namespace towpath::testing {
namespace {

using RecordCommand = Command;

TEST_F(RecordCommand, CompletesItsFileWhenTheSignalComesTwice) {
  Program record{linked({"record", "t", "-o", scratch.path("a.mcap")})};
  const auto publisher = bus.publisher<std::string>("t");
  ASSERT_TRUE(publisher.send("kept") && publisher.flush());
  // Two kinds, which the kernel cannot merge; and no load can come between them.
  for (const int signal : {SIGSTOP, SIGTERM, SIGINT, SIGCONT}) record.signal(signal);
  EXPECT_TRUE(ended(record.wait(), 0, "recorded 1 message"));
  EXPECT_TRUE(scratch.read("a.mcap").ends_with(mcap::magic));
}

}  // namespace
}  // namespace towpath::testing
