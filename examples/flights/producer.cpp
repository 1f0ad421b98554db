// Shares flights among Python workers, which may be killed at any moment, and adds up what they
// send back. Each line of input is like {"delay": 66, "distance": 1750, "origin": "DTW"}.
//
//   flights_producer tcp://127.0.0.1:7400 < flights.jsonl
//   python3 worker.py tcp://127.0.0.1:7400     as many as you like, before or after
#include <rapidjson/reader.h>

#include <cstdint>
#include <iostream>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <towpath/towpath.hpp>

// worker.py has dataclasses with the same members.
struct Flight {
  std::string origin;
  std::int32_t delay;
  std::int32_t distance;
};
struct RatedFlight {
  Flight flight;
  bool is_late;
};

namespace {

/// The texts and numbers of a line of JSON, by name.
struct Row : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Row> {
  bool Key(const char* text, std::size_t size, bool) { return name.assign(text, size), true; }
  bool String(const char* text, std::size_t size, bool) {
    return texts[name].assign(text, size), true;
  }
  bool Int(std::int32_t number) { return numbers[name] = number, true; }
  bool Uint(std::uint32_t number) { return number > INT32_MAX || Int(std::int32_t(number)); }

  std::string name;
  std::map<std::string, std::string> texts;
  std::map<std::string, std::int32_t> numbers;
};

Flight parse_flight(const std::string& line) {
  Row row;
  rapidjson::StringStream text{line.c_str()};
  if (rapidjson::Reader{}.Parse(text, row).IsError() || !row.texts.contains("origin") ||
      !row.numbers.contains("delay") || !row.numbers.contains("distance")) {
    throw std::runtime_error{"expected an origin, a delay and a distance in: " + line};
  }
  return {row.texts["origin"], row.numbers["delay"], row.numbers["distance"]};
}

struct Totals {
  void add(const RatedFlight& rated, towpath::MessageId id) {
    // A killed worker's flights are rated again, and come back under the same ids.
    if (!seen.insert(id).second) return;
    delay += rated.flight.delay;
    distance += rated.flight.distance;
    late += rated.is_late ? 1 : 0;
    ++by_origin[rated.flight.origin];
  }

  std::set<towpath::MessageId> seen;
  std::int64_t delay = 0;
  std::int64_t distance = 0;
  std::int64_t late = 0;
  std::map<std::string, std::int64_t> by_origin;
};

void run(const std::string& address) {
  Totals totals;
  towpath::Bus bus;
  bus.listen(address);
  towpath::ThreadPool pool{1};
  auto rated = bus.subscribe<RatedFlight>("flights.rated", {.group = "totals", .producers = 0});
  auto added = pool.drain(rated, [&](const RatedFlight& one, const towpath::MessageInfo& info) {
    totals.add(one, info.id());
  });

  auto flights = bus.publisher<Flight>("flights.raw", {.required_groups = {"raters"}});
  for (std::string line; std::getline(std::cin, line);) flights.send(parse_flight(line)).or_throw();
  // A worker settles a flight only once its rating has been added here.
  flights.finish().or_throw();
  added.cancel();
  added.wait().or_throw();

  std::cout << "flights " << totals.seen.size() << "\nlate " << totals.late << "\ndelay "
            << totals.delay << "\ndistance " << totals.distance << "\norigins "
            << totals.by_origin.size() << '\n';
  for (const auto& [origin, count] : totals.by_origin) {
    std::cout << "from " << origin << ' ' << count << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: flights_producer ADDRESS < flights.jsonl\n";
    return 2;
  }
  try {
    run(argv[1]);
  } catch (const std::exception& failure) {
    std::cerr << "flights_producer: " << failure.what() << '\n';
    return 1;
  }
}
