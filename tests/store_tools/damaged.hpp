#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "store/looking.hpp"
#include "store/mending.hpp"
#include "store/store.hpp"

// A store in memory, and what must hold however it is damaged. For the tests and the fuzzer.

namespace towpath::testing {

using Files = std::map<std::string, Bytes>;

inline Files files_in(const std::string& folder) {
  Files files;
  for (const auto& entry : std::filesystem::directory_iterator{folder}) {
    std::ostringstream content;
    content << std::ifstream{entry.path(), std::ios::binary}.rdbuf();
    const ByteView bytes = as_bytes(content.view());
    files[entry.path().filename()].assign(bytes.begin(), bytes.end());
  }
  return files;
}

/// No file is used after it has been replaced or removed.
class MemoryFolder final : public store::Folder {
 public:
  explicit MemoryFolder(Files& files) : files_{files} {}

  /// The process "dies" at this sync of the folder, counting from 1.
  int syncs_until_crash = 0;
  /// If set, the disk copies on write: no file is mapped, and every byte written takes some of
  /// this.
  mutable std::optional<std::size_t> room;

  [[nodiscard]] const std::string& path() const noexcept override { return path_; }
  [[nodiscard]] std::vector<std::string> list() const override {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : files_) names.push_back(name);
    return names;
  }
  [[nodiscard]] std::unique_ptr<store::File> open(const std::string& name) const override {
    return files_.contains(name) ? std::make_unique<MemoryFile>(*this, name, files_[name])
                                 : nullptr;
  }
  [[nodiscard]] std::unique_ptr<store::File> create(const std::string& name) override {
    return std::make_unique<MemoryFile>(*this, name, files_[name] = {});
  }
  void rename(const std::string& from, const std::string& to) override {
    files_[to] = std::move(files_.extract(from).mapped());
  }
  void remove(const std::string& name) override { files_.erase(name); }
  void sync() override {
    if (--syncs_until_crash == 0) throw Exception{Errc::abandoned, "a crash"};
  }

 private:
  class MemoryFile final : public store::File {
   public:
    MemoryFile(const MemoryFolder& folder, std::string path, Bytes& bytes)
        : room_{folder.room}, path_{std::move(path)}, bytes_{bytes} {}

    [[nodiscard]] const std::string& path() const noexcept override { return path_; }
    [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }
    [[nodiscard]] bool read(std::uint64_t offset, std::span<std::byte> out) const override {
      if (offset > size() || out.size() > size() - offset) return false;
      std::copy_n(bytes_.data() + offset, out.size(), out.data());
      return true;
    }
    void write(std::uint64_t offset, std::span<const ByteView> parts) override {
      for (const ByteView whole : parts) {
        const ByteView part = whole.first(std::min(whole.size(), room_.value_or(whole.size())));
        if (room_) *room_ -= part.size();
        resize(std::max(size(), offset + part.size()));
        std::ranges::copy(part, bytes_.data() + std::exchange(offset, offset + part.size()));
        if (part.size() < whole.size()) throw store::DiskFull{Errc::io_error, "no room"};
      }
    }
    void resize(std::uint64_t size) override { bytes_.resize(size); }
    void sync() override {}
    [[nodiscard]] std::span<std::byte> map() override {
      return room_ ? std::span<std::byte>{} : bytes_;
    }

   private:
    std::optional<std::size_t>& room_;
    std::string path_;
    Bytes& bytes_;
  };

  std::string path_ = "memory";
  Files& files_;
};

/// The key and the payload of each message, by sequence number.
struct Contents {
  std::map<std::uint64_t, std::string> messages;
  std::map<std::uint64_t, std::string> letters;
  bool is_whole = true;

  bool operator==(const Contents&) const = default;
};

inline Contents contents_of(Files& files) {
  MemoryFolder folder{files};
  Contents contents;
  const auto add = [](auto& to, const StoredMessage& message) {
    to[message.sequence] = message.headers.key + ':' + std::string{as_text(message.payload)};
    return true;
  };
  try {
    static_cast<void>(store::describe_store(folder));
    store::read_messages(folder, {}, [&](const auto& any) { return add(contents.messages, any); });
    store::read_dead_letters(folder, "",
                             [&](const auto& any) { return add(contents.letters, any.message); });
  } catch (const Exception&) {
    contents.is_whole = false;
  }
  return contents;
}

/// Opens it as its publisher would.
inline protocol::Restored open_in_memory(Files& files) {
  MemoryFolder folder{files};
  const store::State state = store::current_state(folder);
  return store::Store{std::make_unique<MemoryFolder>(files),
                      {.topic = state.topic,
                       .type = state.types.back().type,
                       .limit_bytes = store::smallest_store_bytes,
                       .budget_bytes = 16 << 10,
                       .keeps_last = true}}
      .take_restored();
}

/// Empty if `files` give no wrong message, and if a repair leaves a store that opens, keeps the
/// originals, and names each message up to `synced` that is gone. Throws if the repair refuses.
inline std::string fault_in_handling(Files files, const Contents& truth, std::uint64_t synced) {
  const auto is_true = [&](const Contents& some) {
    return std::ranges::includes(truth.messages, some.messages) &&
           std::ranges::includes(truth.letters, some.letters);
  };
  const Files before = files;
  MemoryFolder folder{files};
  const Contents found = contents_of(files);
  if (!is_true(found)) return "a wrong message was read";
  const std::vector<StoreDamage> foreseen = store::verify(folder);
  if (files != before) return "looking changed a file";
  if (!found.is_whole && foreseen.empty()) return "verify missed the damage";

  const std::vector<StoreDamage> damage = store::repair(folder);
  protocol::Ranges lost;
  for (const StoreDamage& each : damage) {
    for (const StoreDamage::Span& span : each.lost) lost.add({span.first, span.last + 1});
    if (before.contains(each.file) && files[each.kept_as] != before.at(each.file)) {
      return "the original of " + each.file + " was not kept";
    }
  }
  if (damage.size() != foreseen.size()) return "verify and repair differ";
  if (!store::verify(folder).empty()) return "damage is left after the repair";
  const Contents saved = contents_of(files);
  if (!saved.is_whole || !is_true(saved)) return "the repaired store cannot be read";
  for (const auto& [sequence, text] : truth.messages) {
    if (sequence > synced || saved.messages.contains(sequence) || lost.contains(sequence)) continue;
    return "message " + std::to_string(sequence) + " was lost in silence";
  }
  try {
    open_in_memory(files);
  } catch (const Exception& thrown) {
    return std::string{"the repaired store does not open: "} + thrown.what();
  }
  return contents_of(files) == saved ? "" : "opening found other messages than looking did";
}

}  // namespace towpath::testing
