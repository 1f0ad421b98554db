// Damage to the kept store: changed bytes, and files cut short, zeroed in part or removed. Half of
// the inputs also put the checksums right, to reach the code behind them.
#include <cstdlib>
#include <iostream>
#include <towpath/codecs/detail/checksum.hpp>

#include "damaged.hpp"

namespace {

using namespace towpath;
using testing::Files;

void damage_one(Files& files, const std::uint8_t* edit) {
  const auto file = std::next(files.begin(), static_cast<long>(edit[0] % files.size()));
  Bytes& bytes = file->second;
  if (bytes.empty()) return;
  const std::size_t at = (std::size_t{edit[2]} << 8 | edit[3]) % 4096 % bytes.size();
  if (edit[1] == 0) {
    files.erase(file);
  } else if (edit[1] == 1) {
    bytes.resize(at);
  } else if (edit[1] == 2) {
    std::fill_n(&bytes[at], std::min<std::size_t>(edit[4], bytes.size() - at), std::byte{});
  } else {
    bytes[at] = std::byte{edit[4]};
  }
}

/// Of the block and the frames, as far as their sizes lead.
void reseal(Bytes& file, std::uint64_t salt) {
  std::size_t at = 0;
  const auto size_at = [&](std::size_t where) -> std::size_t {
    return protocol::load<std::uint32_t>(&file[at + where]);
  };
  const auto put = [&](std::size_t where, std::uint64_t sum) {
    protocol::store<std::uint64_t>(&file[where], sum);
  };
  const ByteView view = file;
  if (file.size() >= 24 && as_text(view).starts_with("TOWPATH")) {
    at = 24 + protocol::padded(size_at(20));
    if (at <= file.size()) put(8, detail::xxh3(view.subspan(16, at - 16)));
  }
  while (at + 64 <= file.size()) {
    std::size_t end = at + 64;
    std::uint64_t sum = salt;
    for (const std::size_t size : {size_at(52), size_at(56), size_at(60)}) {
      if (end + size <= file.size()) sum = detail::xxh3(view.subspan(end, size), sum);
      end += protocol::padded(size);
    }
    put(at + 8, sum);
    put(at, detail::xxh3(view.subspan(at + 8, 56), salt));
    at = end;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static Files kept = testing::files_in(KEPT_STORE);
  static const testing::Contents truth = testing::contents_of(kept);
  static testing::MemoryFolder kept_folder{kept};
  static const std::uint64_t salt = store::current_state(kept_folder).salt;
  Files files = kept;
  for (std::size_t at = 1; at + 5 <= size && !files.empty(); at += 5) damage_one(files, data + at);

  try {
    if (size > 0 && data[0] % 2 == 1) {
      for (auto& [name, bytes] : files) {
        if (name != store::Intake::name) reseal(bytes, salt);
      }
      static_cast<void>(testing::contents_of(files));
      testing::MemoryFolder folder{files};
      store::repair(folder);
      testing::open_in_memory(files);
      return 0;
    }
    // Without a state or the intake, nothing may be left to tell of the last messages.
    const auto is_intact = [&](const char* name) {
      return files.contains(name) && files.at(name) == kept.at(name);
    };
    const bool knows_end = is_intact("intake") && is_intact("state-a");
    const std::string fault = testing::fault_in_handling(files, truth, knows_end ? 8 : 0);
    if (fault.empty()) return 0;
    std::cerr << fault << '\n';
    std::abort();
  } catch (const Exception&) {
    return 0;
  }
}
