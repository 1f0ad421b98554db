#include <towpath/runtime.hpp>

#include "command.hpp"
#include "schema/compile.hpp"

namespace towpath::testing {
namespace {

class Calls : public Command {
 protected:
  ThreadPool pool{1};
};

TEST_F(Calls, TakeTextFromAnArgumentOrStdin) {
  const Server server = bus.serve<std::string, std::string>(
      "shout", pool, [](const std::string& text) { return text + "!"; });
  EXPECT_EQ(run_program(linked({"call", "shout", "hi there"})).out, "hi there!\n");
  EXPECT_EQ(run_program(linked({"call", "shout"}), "a\r\nb\n").out, "a\nb!\n");
  EXPECT_EQ(run_program(linked({"call", "shout", ""}), "unread").out, "!\n");
}

TEST_F(Calls, TakeJsonByTheServersSchema) {
  const auto codec = codecs::raw(
      {"T", "flatbuffer", SharedBytes{compile_schema("table T { n:ulong = 5; } root_type T;")}});
  const Server server = bus.serve<SharedBytes, SharedBytes>(
      "echo", codec, codec, pool, [](const SharedBytes& same) { return same; });
  EXPECT_EQ(run_program(linked({"call", "echo", R"({"n":18446744073709551615})"})).out,
            "{\"n\":18446744073709551615}\n");
  EXPECT_EQ(run_program(linked({"call", "echo"})).out, "{\"n\":5}\n");
  EXPECT_TRUE(
      ended(run_program(linked({"call", "echo", R"({"n":-1})"})), 1, "echo takes T: field n"));
}

TEST_F(Calls, TakeNumbersAndHex) {
  const Server negate =
      bus.serve<std::int32_t, std::int32_t>("negate", pool, [](std::int32_t n) { return -n; });
  const Server echo = bus.serve<Bytes, Bytes>("echo", pool, [](const Bytes& same) { return same; });
  EXPECT_EQ(run_program(linked({"call", "negate", "10"})).out, "-10\n");
  EXPECT_EQ(run_program(linked({"call", "negate", "-7"})).out, "7\n");
  EXPECT_EQ(run_program(linked({"call", "echo", "00Ff"})).out, "00ff\n");
  EXPECT_TRUE(ended(run_program(linked({"call", "echo", "0g"})), 1, "in hex"));
}

TEST_F(Calls, FailWithTheServersErrorMadePrintable) {
  const Server server = bus.serve<std::string, std::string>(
      "find", pool, [](const std::string& name) -> Result<std::string> {
        return Error{Errc::not_found, "no \x1b[31m" + name, {{"table", "users"}}};
      });
  const Exit exit = run_program(linked({"call", "find", "x"}));
  EXPECT_TRUE(ended(exit, 1, "find ended with not_found: no \\u001b[31mx; table = users"));
  EXPECT_EQ(exit.out, "");
}

TEST_F(Calls, SayThatNoServerCame) {
  EXPECT_TRUE(ended(run_program(linked({"call", "absent", "x", "--timeout", "0.05"})), 1,
                    "gave up waiting for a server of absent"));
}

}  // namespace
}  // namespace towpath::testing
