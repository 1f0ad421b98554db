#pragma once

#include <towpath/bus/store_folder.hpp>

#include "store/disk.hpp"

// Changing a store that has no publisher. All but `verify` need the folder's lock. They leave its
// life as it is, so that the next opening still finds what the last one left in the intake.

namespace towpath::store {

[[nodiscard]] std::vector<StoreDamage> verify(Folder& folder);
/// Each file is replaced in one step, once its original is safe, so a crash loses nothing.
std::vector<StoreDamage> repair(Folder& folder);
std::uint64_t redrive(Folder& folder, std::string_view group);
std::uint64_t purge(Folder& folder, std::string_view group);

}  // namespace towpath::store
