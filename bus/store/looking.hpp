#pragma once

#include <towpath/bus/store_folder.hpp>

#include "store/state.hpp"

// Reading a store without its lock. Its publisher may be running, so a file may be half written or
// vanish. That looks like damage, but unlike damage it has passed at the next try.

namespace towpath::store {

/// Tries `look` again while it throws `corrupt`, a few times.
template <typename Look>
auto steadily(Look look) {
  constexpr int most_tries = 8;
  for (int tries = 1;; ++tries) {
    try {
      return look();
    } catch (const Exception& thrown) {
      if (thrown.code() != Errc::corrupt || tries == most_tries) throw;
    }
  }
}

/// Throws `not_found` for a folder that is no store, and `corrupt` for one without a whole state.
[[nodiscard]] State require_state(Folder& folder, StateFiles& files);
[[nodiscard]] State current_state(Folder& folder);

[[nodiscard]] StoreInfo describe_store(Folder& folder);
StoreGaps read_messages(Folder& folder, const StoreSelection& selection,
                        Function<bool(const StoredMessage&)> visit);
void read_dead_letters(Folder& folder, std::string_view group,
                       Function<bool(const DeadLetter&)> visit);

}  // namespace towpath::store
