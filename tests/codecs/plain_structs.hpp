#pragma once

// Plain structs with every kind of member that has a default codec.

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <towpath/codecs.hpp>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

namespace plain {

struct Stop {
  double lat;
  double lon;
  bool operator==(const Stop&) const = default;
};
struct Trip {
  std::string rider;
  std::int64_t cents;
  std::vector<Stop> stops;
  std::optional<std::string> note;
  bool operator==(const Trip&) const = default;
};

enum class Colour : std::uint8_t { red, green, blue };
enum class Code { failed = -2, fine = 200, missing = 404, far = 70'000 };
enum Side : char { buy = 'B', sell = 'S' };
enum Bare { low, middle, high };
enum class Rights : std::uint32_t { read = 1, write = 2, own = 1U << 31 };
constexpr Rights operator|(Rights left, Rights right) {
  return Rights{static_cast<std::uint32_t>(left) | static_cast<std::uint32_t>(right)};
}
enum class Ticket : std::uint64_t {};

struct Idle {
  bool operator==(const Idle&) const = default;
};

struct Numbers {
  bool flag;
  char letter;
  std::int8_t i8;
  std::uint16_t u16;
  std::int32_t i32;
  std::int64_t i64;
  std::uint64_t u64;
  float f32;
  double f64;
  bool operator==(const Numbers&) const = default;
};
struct Enums {
  Colour colour;
  Code code;
  Side side;
  Bare bare;
  Rights rights;
  Ticket ticket;
  bool operator==(const Enums&) const = default;
};
struct Times {
  std::chrono::milliseconds took;
  std::chrono::duration<double> share;
  std::chrono::system_clock::time_point at;
  std::chrono::year_month_day day;
  bool operator==(const Times&) const = default;
};
struct Holders {
  std::array<Stop, 2> ends;
  towpath::Bytes blob;
  std::map<std::string, Colour> by_name;
  std::unordered_map<std::int32_t, std::string> by_number;
  std::map<std::pair<bool, Colour>, float> by_pair;
  std::optional<std::optional<std::uint16_t>> twice;
  std::variant<std::monostate, Idle, Stop, std::string, std::int32_t> choice;
  bool operator==(const Holders&) const = default;
};
struct Whole {
  Trip trip;
  Numbers numbers;
  Enums enums;
  Times times;
  Holders holders;
  bool operator==(const Whole&) const = default;
};

}  // namespace plain
