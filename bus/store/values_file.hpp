#pragma once

#include "store/frames.hpp"

// With `keep_last`, the last values as they were at some message, so that older segments can go.

namespace towpath::store {

inline constexpr const char* values_file_name = "last-values";

/// The block that starts the file. A frame for each value follows.
struct ValuesHead {
  std::uint64_t end = 0;
  std::uint64_t evicted = 0;
  std::uint64_t count = 0;
};

/// Returns the file's size.
std::uint64_t write_values(Folder& folder, std::uint64_t salt,
                           const protocol::StoreJob::Values& values);
/// Nothing if there is no file. Throws for damage.
[[nodiscard]] std::optional<protocol::StoreJob::Values> read_values(const Folder& folder,
                                                                    std::uint64_t salt);

}  // namespace towpath::store
