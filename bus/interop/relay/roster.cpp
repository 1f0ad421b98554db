#include "interop/relay/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <random>

#include "store/block.hpp"

namespace towpath::relaying {
namespace {

/// A file with this many publishers fits a page.
constexpr std::size_t sources_in_a_page = 250;

bool fits_a_page(const Roster& roster) {
  return roster.finished.size() + roster.unfinished.size() <= sources_in_a_page;
}

/// `other`, with the entries that only one of the two has. That finds changes, and also applies
/// them.
Roster difference(const Roster& whole, const Roster& other) {
  Roster result{.is_done = other.is_done};
  for (const auto list : {&Roster::finished, &Roster::unfinished}) {
    std::ranges::set_symmetric_difference(whole.*list, other.*list,
                                          std::back_inserter(result.*list));
  }
  return result;
}

}  // namespace

void RosterFiles::load() {
  whole_ = read(name_);
  const Block changes = read(changes_name());
  const bool has_changes = whole_.tag != 0 && changes.tag == whole_.tag;
  saved_ = has_changes ? difference(whole_.roster, changes.roster) : whole_.roster;
  // The last life may have died before the name of that file was synced.
  whole_.tag = 0;
}

void RosterFiles::save(const Roster& roster) {
  if (roster == saved_) return;
  Roster changes = difference(whole_.roster, roster);
  if (whole_.tag != 0 && !fits_a_page(roster) && fits_a_page(changes)) {
    write(changes_name(), {whole_.tag, std::move(changes)});
  } else {
    std::random_device device;
    Block whole{std::uniform_int_distribution<std::uint64_t>{1}(device), roster};
    whole_.tag = 0;  // a write that fails may leave either
    write(name_, whole);
    whole_ = std::move(whole);
  }
  saved_ = roster;
}

RosterFiles::Block RosterFiles::read(const std::string& name) const {
  Block block;
  const std::unique_ptr<store::File> file = folder_->open(name);
  try {
    if (file) store::read_block(*file, block);
  } catch (const Exception& exception) {
    if (exception.code() != Errc::corrupt) throw;
    throw Exception{Errc::corrupt,
                    fmt::format("{} is damaged; remove it to go on with all of that stream's "
                                "messages, but without a Stop that it may hold",
                                file->path())};
  }
  return block;
}

void RosterFiles::write(const std::string& name, const Block& block) {
  const Bytes bytes = store::make_block(block);
  store::write_whole(*folder_, name, std::array{ByteView{bytes}});
}

}  // namespace towpath::relaying
