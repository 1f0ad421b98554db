#include "simulation/seeds.hpp"

#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace towpath::simulation {
namespace {

constexpr int most_failures_shown = 10;

std::pair<std::uint64_t, std::uint64_t> seed_range(std::string_view text) {
  const auto number = [&](std::string_view digits) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    require(error == std::errc{} && end == digits.end(),
            "TOWPATH_SEEDS is \"{}\"; give one seed or a range, such as 17 or 1-100000", text);
    return value;
  };
  const std::size_t dash = text.find('-');
  const std::uint64_t first = number(text.substr(0, dash));
  const std::uint64_t last = dash == text.npos ? first : number(text.substr(dash + 1));
  require(first <= last, "TOWPATH_SEEDS is \"{}\"; put the lower seed first", text);
  return {first, last};
}

/// Names the seed even if the program dies of it.
class LastWords {
 public:
  LastWords() {
    for (std::size_t i = 0; i < signals.size(); ++i) before[i] = std::signal(signals[i], speak);
  }
  ~LastWords() { restore(); }
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;

  static inline std::string words;

 private:
  static void restore() {
    for (std::size_t i = 0; i < signals.size(); ++i) std::signal(signals[i], before[i]);
  }
  static void speak(int signal) {
    [[maybe_unused]] const auto written = ::write(STDERR_FILENO, words.data(), words.size());
    restore();
    std::raise(signal);
  }

  static constexpr std::array signals{SIGSEGV, SIGABRT, SIGFPE, SIGTERM};
  static inline std::array<void (*)(int), signals.size()> before;
};

}  // namespace

std::uint64_t Random::next() noexcept {
  std::uint64_t mixed = state_ += 0x9E37'79B9'7F4A'7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58'476D'1CE4'E5B9;
  mixed = (mixed ^ mixed >> 27) * 0x94D0'49BB'1331'11EB;
  return mixed ^ mixed >> 31;
}

std::string run_seeds(std::uint64_t count, Function<void(std::uint64_t)> run) {
  const char* chosen = std::getenv("TOWPATH_SEEDS");
  const auto [first, last] =
      chosen != nullptr ? seed_range(chosen) : std::pair{std::uint64_t{1}, count};
  const LastWords guard;
  std::string report;
  int failures = 0;
  for (std::uint64_t seed = first; seed <= last && failures < most_failures_shown; ++seed) {
    LastWords::words = fmt::format("ended during seed {}\n", seed);
    try {
      run(seed);
    } catch (const std::exception& failure) {
      report += fmt::format("seed {}: {}\n", seed, failure.what());
      ++failures;
    }
  }
  if (failures > 0) report += "To watch one, set TOWPATH_SEEDS to it and TOWPATH_TRACE to 1.\n";
  return report;
}

}  // namespace towpath::simulation
