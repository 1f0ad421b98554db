#include <towpath/bus/store_folder.hpp>

#include "store/looking.hpp"
#include "store/mending.hpp"

namespace towpath {
namespace {

template <typename T, typename Action>
Result<T> with_store_folder(const std::string& path, store::Access access, Action action) {
  try {
    return action(*store::open_folder(path, access));
  } catch (...) {
    return Error::from_exception(std::current_exception());
  }
}

}  // namespace

Result<StoreInfo> StoreFolder::info() const {
  return with_store_folder<StoreInfo>(path_, store::Access::look, store::describe_store);
}

Result<StoreGaps> StoreFolder::read(const StoreSelection& selection,
                                    Function<bool(const StoredMessage&)> visit) const {
  return with_store_folder<StoreGaps>(path_, store::Access::look, [&](store::Folder& folder) {
    return store::read_messages(folder, selection, std::move(visit));
  });
}

Status StoreFolder::read_dead_letters(std::string_view group,
                                      Function<bool(const DeadLetter&)> visit) const {
  return with_store_folder<void>(path_, store::Access::look, [&](store::Folder& folder) {
    store::read_dead_letters(folder, group, std::move(visit));
    return Status{};
  });
}

Result<std::vector<StoreDamage>> StoreFolder::verify() const {
  return with_store_folder<std::vector<StoreDamage>>(path_, store::Access::look, store::verify);
}

Result<std::vector<StoreDamage>> StoreFolder::repair() const {
  return with_store_folder<std::vector<StoreDamage>>(path_, store::Access::change, store::repair);
}

Result<std::uint64_t> StoreFolder::redrive(std::string_view group) const {
  return with_store_folder<std::uint64_t>(path_, store::Access::change, [&](store::Folder& folder) {
    return store::redrive(folder, group);
  });
}

Result<std::uint64_t> StoreFolder::purge(std::string_view group) const {
  return with_store_folder<std::uint64_t>(path_, store::Access::change, [&](store::Folder& folder) {
    return store::purge(folder, group);
  });
}

}  // namespace towpath
