#pragma once

#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <support/compare.hpp>
#include <vector>

namespace bench {

struct Record {
  std::uint64_t id = 0;
  std::int64_t time = 0;
  double bid = 0;
  double ask = 0;
  double last = 0;
  std::string symbol;
  std::vector<float> depth;
  bool operator==(const Record&) const = default;
};

/// Every side works through the same records, whose symbols are 3 to 6 letters.
inline constexpr std::size_t record_count = 64;
const std::vector<Record>& records();

/// The three jobs, as one library does them. Each gives millions of records a second.
struct Library {
  Side encode;
  Side decode_reused;
  Side decode_fresh;
};
Library towpath_fields();
Library towpath_reflected();
Library towpath_versioned();
std::vector<Library> peer_libraries();

void compare_tables(const Suite& suite);
void measure_stream();

inline void require(bool condition) {
  if (!condition) throw std::runtime_error{"a codec failed, or gave back another value"};
}

/// Makes the compiler believe that `value`, and all it points to, is read.
template <typename T>
void keep(const T& value) {
  asm volatile("" : : "r"(&value) : "memory");
}
inline void keep(std::string_view bytes) {
  asm volatile("" : : "r"(bytes.data()), "r"(bytes.size()) : "memory");
}

/// Calls `step` with each of `items`, over and over for 40 ms; millions of calls a second.
template <typename T, typename F>
double rate(const std::vector<T>& items, F step) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t passes = 64;
  const std::size_t batch = passes * items.size();
  const auto start = Clock::now();
  for (std::size_t done = batch;; done += batch) {
    for (std::size_t pass = 0; pass < passes; ++pass) {
      for (const T& item : items) step(item);
    }
    const std::chrono::duration<double, std::micro> spent = Clock::now() - start;
    if (spent.count() >= 40'000) return static_cast<double>(done) / spent.count();
  }
}

/// Times an `Adapter`, which has a `Value` type, `from` and `to` a Record, `encode` into a buffer
/// that it reuses, and `decode`. Conversions are not timed, and the round trip is checked first.
template <typename Adapter>
Library library(const std::string& name) {
  using Value = typename Adapter::Value;
  std::vector<Value> values;
  std::vector<std::string> encoded;
  Adapter checker;
  Value reused;
  for (const Record& record : records()) {
    encoded.emplace_back(checker.encode(values.emplace_back(Adapter::from(record))));
    checker.decode(encoded.back(), reused);
    require(Adapter::to(reused) == record);
  }
  const auto encode = [values] {
    Adapter adapter;
    return rate(values, [&](const Value& value) { keep(adapter.encode(value)); });
  };
  const auto decode_reused = [encoded] {
    Adapter adapter;
    Value value;
    return rate(encoded, [&](const std::string& bytes) {
      adapter.decode(bytes, value);
      keep(value);
    });
  };
  const auto decode_fresh = [encoded] {
    Adapter adapter;
    return rate(encoded, [&](const std::string& bytes) {
      Value value;
      adapter.decode(bytes, value);
      keep(value);
    });
  };
  return {{name, encode}, {name, decode_reused}, {name, decode_fresh}};
}

/// For the libraries that work on the struct itself.
struct PlainStruct {
  using Value = Record;
  static Record from(const Record& record) { return record; }
  static Record to(const Record& record) { return record; }
};

}  // namespace bench
