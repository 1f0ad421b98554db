#pragma once

#include <fstream>
#include <towpath/bus/store_folder.hpp>

#include "cli/command.hpp"
#include "messages.hpp"
#include "support/buses.hpp"

namespace towpath::testing {

/// version1/ was written by `store_peer sample` in the first release with a store, and is never
/// made again. It keeps messages 4 to 11, in two types; the last two are only in its intake. The
/// group billing is owed all from 5 on, and has rejected 2. Messages 1 and 2 are last values.
inline std::string copy_of_kept_store(const Scratch& scratch) {
  std::filesystem::copy(KEPT_STORE, scratch.path("kept"));
  return scratch.path("kept");
}

inline std::vector<std::uint64_t> sequences_in(const std::string& folder,
                                               const StoreSelection& selection = {}) {
  std::vector<std::uint64_t> found;
  const auto add = [&](const StoredMessage& message) {
    found.push_back(message.sequence);
    return true;
  };
  StoreFolder{folder}.read(selection, add).status().or_throw();
  return found;
}

inline void flip_byte(const std::string& path, std::size_t at) {
  std::fstream file{path, std::ios::in | std::ios::out | std::ios::binary};
  const int byte = file.seekg(static_cast<std::streamoff>(at)).get();
  file.seekp(static_cast<std::streamoff>(at)).put(static_cast<char>(~byte));
}

inline BusOptions quiet() {
  return test::patient({.on_event = [](const Event&) {}, .roll_call = false});
}

using Sequences = std::vector<std::uint64_t>;

}  // namespace towpath::testing
