#pragma once

#include <gtest/gtest.h>

#include <string>
#include <towpath/bus/bus.hpp>
#include <vector>

#include "process.hpp"

namespace towpath::testing {

/// For tests that run the `towpath` command against a bus of their own, or against itself.
class Command : public ::testing::Test {
 protected:
  using Words = std::vector<std::string>;

  static Words alone(Words words) {
    words.insert(words.begin(), TOWPATH_COMMAND);
    return words;
  }
  static Words listening(Words words) {
    return with(std::move(words), "--listen", "tcp://127.0.0.1:0");
  }
  static Words connected(Words words, const std::string& to) {
    return with(std::move(words), "--connect", to);
  }
  /// Connected to this test's bus.
  [[nodiscard]] Words linked(Words words) const { return connected(std::move(words), address); }
  static std::string address_of(Program& listener) { return listener.await_err("listening on "); }

  [[nodiscard]] std::string trip_schema() const {
    return scratch.write("trip.fbs",
                         "namespace rail; table Trip { to:string; km:int; } root_type Trip;");
  }
  /// As `sub` prints them.
  static std::string trips(int count) {
    std::string lines;
    for (int km = 0; km < count; ++km)
      lines += R"({"to":"Malmö","km":)" + std::to_string(km) + "}\n";
    return lines;
  }

  Scratch scratch;
  Bus bus{
      {.name = "test", .peer_timeout = std::chrono::minutes{1}, .on_event = [](const Event&) {}}};
  std::string address = bus.listen("tcp://127.0.0.1:0");

 private:
  static Words with(Words words, const char* option, const std::string& value) {
    words.insert(words.end(), {option, value});
    return alone(std::move(words));
  }
};

inline bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

/// Whether it ended with `code`, having said `text` on stderr.
inline ::testing::AssertionResult ended(const Exit& exit, int code, std::string_view text = {}) {
  if (exit.code == code && exit.err.find(text) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "it ended with " << exit.code << " and said: " << exit.err;
}

}  // namespace towpath::testing
