// Shares flights among Python workers, which may be killed at any moment, and adds up what they
// send back. Each line of input is like {"delay": 66, "distance": 1750, "origin": "DTW"}.
//
//   flights_producer tcp://127.0.0.1:7400 < flights.jsonl
//   python3 worker.py tcp://127.0.0.1:7400     as many as you like, before or after
#include <rapidjson/document.h>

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

Flight parse_flight(const std::string& line) {
  rapidjson::Document row;
  const auto has = [&](const char* name, bool (rapidjson::Value::*is_right)() const) {
    return row.HasMember(name) && (row[name].*is_right)();
  };
  if (row.Parse(line.c_str()).HasParseError() || !row.IsObject() ||
      !has("origin", &rapidjson::Value::IsString) || !has("delay", &rapidjson::Value::IsInt) ||
      !has("distance", &rapidjson::Value::IsInt)) {
    throw std::runtime_error{"expected an origin, a delay and a distance in: " + line};
  }
  return {row["origin"].GetString(), row["delay"].GetInt(), row["distance"].GetInt()};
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
