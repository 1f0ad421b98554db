#pragma once

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>

namespace words {

/// ASCII white space, whatever the locale.
constexpr bool is_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

/// Gives each line of a file to `use`, in bounded memory: a very long line is cut between words,
/// and a very long word keeps only its start. Neither changes the number of words.
template <typename Use>
void for_each_line(const std::string& path, Use use) {
  constexpr std::size_t long_line = 16384;
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path.c_str(), "rb")};
  if (!file) throw std::system_error{errno, std::generic_category(), "cannot open " + path};

  std::string line;
  std::array<char, 65536> buffer{};
  while (std::feof(file.get()) == 0) {
    const std::size_t size = std::fread(buffer.data(), 1, buffer.size(), file.get());
    if (std::ferror(file.get()) != 0) {
      throw std::system_error{errno, std::generic_category(), "cannot read " + path};
    }
    for (const char byte : std::string_view{buffer.data(), size}) {
      if (byte == '\n' || (line.size() >= long_line && is_space(byte))) {
        use(line);
        line.clear();
      } else if (line.size() < 2 * long_line) {
        line += byte;
      }
    }
  }
  if (!line.empty()) use(line);
}

}  // namespace words
