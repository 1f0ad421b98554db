#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "support/buses.hpp"

namespace towpath::test {

/// A test with a folder of its own, which does not exist at first.
class WithStore : public ::testing::Test {
 protected:
  WithStore() : parent_{(std::filesystem::temp_directory_path() / "towpath-XXXXXX").string()} {
    if (::mkdtemp(parent_.data()) == nullptr) throw std::runtime_error{"no temporary folder"};
    folder = parent_ + "/store";
  }
  ~WithStore() override { std::filesystem::remove_all(parent_); }

  /// Every file's bytes, by its path.
  [[nodiscard]] std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> all;
    for (const auto& entry : std::filesystem::directory_iterator{folder}) {
      all[entry.path()] = (std::ostringstream{} << std::ifstream{entry.path()}.rdbuf()).str();
    }
    return all;
  }

  std::string folder;

 private:
  std::string parent_;
};

inline void send_numbers(const Publisher<int>& out, int first, int end) {
  for (int number = first; number < end; ++number) out.send(number, patience).or_throw();
}

inline std::vector<int> take_numbers(const Subscription<int>& in, int count) {
  std::vector<int> taken(static_cast<std::size_t>(count));
  for (int& number : taken) number = *in.receive(patience).value();
  return taken;
}

/// Up to Stop.
inline std::vector<int> take_rest(const Subscription<int>& in) {
  std::vector<int> taken;
  while (const auto number = in.receive(patience)) taken.push_back(**number);
  return taken;
}

}  // namespace towpath::test
