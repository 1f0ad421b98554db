// The C++ side of test_interop.py, which has the same types as dataclasses.
//   python_test_peer ADDRESS    sends one `Everything` on "from.cpp", serves "echo" and "count",
//   and
//                               exits 0 if the one on "from.python" is the same
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <towpath/towpath.hpp>
#include <tuple>
#include <variant>
#include <vector>

enum class Fare { day, night };
enum class Days : std::uint8_t { monday = 1, tuesday = 2, friday = 16 };
constexpr Days operator|(Days left, Days right) {
  return static_cast<Days>(static_cast<int>(left) | static_cast<int>(right));
}

struct Stop {
  double lat;
  float lon;
  bool operator==(const Stop&) const = default;
};

struct Everything {
  bool flag;
  std::int8_t small;
  std::uint64_t large;
  std::string text;
  towpath::Bytes blob;
  Fare fare;
  Days days;
  std::vector<Stop> stops;
  std::vector<float> samples;
  std::array<std::int16_t, 3> corner;
  std::optional<std::string> note;
  std::map<std::string, std::int64_t> counts;
  std::tuple<std::int64_t, std::string> pair;
  std::variant<std::int64_t, Stop> choice;
  std::chrono::nanoseconds span;
  std::chrono::system_clock::time_point when;
  bool operator==(const Everything&) const = default;
};

int main(int argc, char** argv) {
  using namespace std::chrono_literals;
  if (argc != 2) return 2;
  const Everything sample{.flag = true,
                          .small = -128,
                          .large = UINT64_MAX,
                          .text = "naïve",
                          .blob = {std::byte{0}, std::byte{255}},
                          .fare = Fare::night,
                          .days = Days::monday | Days::friday,
                          .stops = {{51.5, -0.25F}},
                          .samples = {0.5F, 1.5F},
                          .corner = {1, -2, 3},
                          .note = std::nullopt,
                          .counts = {{"a", 1}},
                          .pair = {7, "seven"},
                          .choice = Stop{1, 2},
                          .span = 1500ms,
                          .when = std::chrono::system_clock::time_point{1'000'000'000s}};
  towpath::Bus bus;
  bus.connect(argv[1]);
  towpath::ThreadPool pool{1};
  const auto echo = bus.serve<Stop, Stop>("echo", pool, [](Stop stop) { return stop; });
  const auto count = bus.serve<std::int64_t, towpath::Streamed<std::int64_t>>(
      "count", pool, [](std::int64_t end, const towpath::StreamSender<std::int64_t>& out) {
        for (std::int64_t number = 0; number < end; ++number) out.send(number).or_throw();
      });
  auto in = bus.subscribe<Everything>("from.python");
  auto out = bus.publisher<Everything>("from.cpp", {.min_destinations = 2});
  const towpath::MessageId id = towpath::MessageId{1, 2}.derived(3);
  out.send(sample, {.key = "k", .user = {{"name", "value"}}, .id = id}).or_throw();
  out.finish().or_throw();
  const bool shouts = bus.client<std::string, std::string>("shout").call("hey").get() == "HEY";
  return shouts && *in.receive().value() == sample ? 0 : 1;
}
