#pragma once

#include <array>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <towpath/core/bytes.hpp>
#include <vector>

namespace towpath::test {

/// A size for each way through a link: in a head, in the ring, lent, and lent in fragments.
inline constexpr std::array<std::size_t, 6> every_way{8,       20'000,    40'000,
                                                      300'001, 1'048'576, 1'320'000};

/// Bytes that differ from place to place, and from those of any other number.
inline SharedBytes numbered(std::uint64_t number, std::size_t size) {
  Bytes bytes(size);
  for (std::size_t at = 0; at + 8 <= size; at += 4000) {
    const std::uint64_t word = number + (std::uint64_t{at} << 32);
    std::memcpy(&bytes[at], &word, 8);
  }
  return SharedBytes{std::move(bytes)};
}

inline SharedBytes nth_message(std::uint64_t number) {
  return numbered(number, every_way[number % every_way.size()]);
}

/// One line of this process's map, for a file of shared memory.
struct MappedFile {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  std::string inode;
};

inline std::vector<MappedFile> read_map() {
  std::vector<MappedFile> files;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:towpath") == std::string::npos) continue;
    MappedFile& file = files.emplace_back();
    char dash = 0;
    std::string skipped;
    std::istringstream{line} >> std::hex >> file.start >> dash >> file.end >> skipped >> skipped >>
        skipped >> file.inode;
  }
  return files;
}

inline std::set<std::string> mapped_files() {
  std::set<std::string> inodes;
  for (const MappedFile& file : read_map()) inodes.insert(file.inode);
  return inodes;
}

/// The file and offset of an address in shared memory; empty for any other.
inline std::string place_of(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  for (const MappedFile& file : read_map()) {
    if (file.start <= address && address < file.end) {
      return file.inode + '+' + std::to_string(address - file.start);
    }
  }
  return "";
}

}  // namespace towpath::test
