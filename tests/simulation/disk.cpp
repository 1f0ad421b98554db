#include "simulation/disk.hpp"

#include <algorithm>

namespace towpath::simulation {
namespace {

constexpr std::size_t sector_bytes = 512;

void copy_sector(const Bytes& from, Bytes& to, std::size_t sector) {
  const std::size_t start = sector * sector_bytes;
  const std::size_t end = std::min({start + sector_bytes, from.size(), to.size()});
  if (start < end) std::copy_n(&from[start], end - start, &to[start]);
}

}  // namespace

class Disk::OpenFile final : public store::File {
 public:
  OpenFile(Disk& disk, std::shared_ptr<Inode> inode, std::string name)
      : disk_{disk}, inode_{std::move(inode)}, name_{std::move(name)} {}

  [[nodiscard]] const std::string& path() const noexcept override { return name_; }
  [[nodiscard]] std::uint64_t size() const override { return inode_->live.size(); }

  [[nodiscard]] bool read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (offset > size() || out.size() > size() - offset) return false;
    std::copy_n(inode_->live.data() + offset, out.size(), out.data());
    return true;
  }

  void write(std::uint64_t offset, std::span<const ByteView> parts) override {
    Bytes bytes;
    for (const ByteView part : parts) bytes.insert(bytes.end(), part.begin(), part.end());
    const bool dies = disk_.dies_now();
    const bool fails = disk_.random_.chance(disk_.failure);
    const std::size_t fitting = std::max(size() + disk_.room(), offset) - offset;
    const bool is_full = bytes.size() > fitting;
    if (dies || fails) bytes.resize(disk_.random_.below(bytes.size() + 1));
    bytes.resize(std::min(bytes.size(), fitting));

    inode_->live.resize(std::max(size(), offset + bytes.size()));
    std::ranges::copy(bytes, inode_->live.data() + offset);
    soil(offset, offset + bytes.size());
    if (dies) throw Crash{};
    if (fails) throw Exception{Errc::io_error, "cannot write " + name_};
    if (is_full) throw store::DiskFull{Errc::io_error, "no room for " + name_};
  }

  void resize(std::uint64_t wanted) override {
    if (disk_.dies_now()) throw Crash{};
    if (wanted > size() + disk_.room())
      throw store::DiskFull{Errc::io_error, "no room for " + name_};
    soil(std::min(wanted, size()), std::max(wanted, size()));
    inode_->live.resize(wanted);
  }

  void sync() override {
    if (disk_.dies_now()) throw Crash{};
    if (!disk_.ignores_syncs_of.empty() && name_.find(disk_.ignores_syncs_of) != name_.npos) return;
    const bool fails = disk_.random_.chance(disk_.failure);
    inode_->durable.resize(size());
    for (const std::size_t sector : std::exchange(inode_->dirty, {})) {
      if (!fails || disk_.random_.chance(0.5)) copy_sector(inode_->live, inode_->durable, sector);
    }
    if (fails) throw Exception{Errc::io_error, "cannot sync " + name_};
  }

  [[nodiscard]] std::span<std::byte> map() override {
    inode_->is_mapped = true;
    return inode_->live;
  }

 private:
  void soil(std::size_t start, std::size_t end) {
    for (std::size_t at = start / sector_bytes; at * sector_bytes < end; ++at)
      inode_->dirty.insert(at);
  }

  Disk& disk_;
  std::shared_ptr<Inode> inode_;
  std::string name_;
};

class Disk::OpenFolder final : public store::Folder {
 public:
  explicit OpenFolder(Disk& disk) : disk_{disk} {}

  [[nodiscard]] const std::string& path() const noexcept override { return path_; }
  [[nodiscard]] std::vector<std::string> list() const override {
    std::vector<std::string> names;
    for (const auto& [name, inode] : disk_.names_) names.push_back(name);
    return names;
  }
  [[nodiscard]] std::unique_ptr<store::File> open(const std::string& name) const override {
    disk_.take_descriptor();
    const auto known = disk_.names_.find(name);
    if (known == disk_.names_.end()) return nullptr;
    return std::make_unique<OpenFile>(disk_, known->second, name);
  }
  [[nodiscard]] std::unique_ptr<store::File> create(const std::string& name) override {
    disk_.take_descriptor();
    if (!disk_.names_.contains(name)) disk_.rename({"", name, std::make_shared<Inode>()});
    auto file = std::make_unique<OpenFile>(disk_, disk_.names_.at(name), name);
    file->resize(0);
    return file;
  }
  void rename(const std::string& from, const std::string& to) override {
    disk_.rename({from, to, disk_.names_.at(from)});
  }
  void remove(const std::string& name) override { disk_.rename({name, "", nullptr}); }
  void sync() override {
    if (disk_.dies_now()) throw Crash{};
    if (disk_.ignores_syncs_of == "/") return;
    disk_.durable_names_ = disk_.names_;
    disk_.unsynced_.clear();
  }

 private:
  Disk& disk_;
  std::string path_ = "disk";
};

std::unique_ptr<store::Folder> Disk::open() { return std::make_unique<OpenFolder>(*this); }

bool Disk::dies_now() {
  if (steps_to_crash == 0) return false;
  return --steps_to_crash == 0;
}

void Disk::take_descriptor() {
  if (starvation > 0 && random_.chance(starvation)) {
    throw store::NoDescriptor{Errc::io_error, "no descriptor"};
  }
}

std::size_t Disk::room() const {
  std::size_t used = 0;
  for (const auto& [name, inode] : names_) used += inode->live.size();
  return std::min<std::size_t>(capacity - std::min(used, capacity), std::size_t{1} << 40);
}

void Disk::apply(const Renaming& renaming, Names& names) {
  names.erase(renaming.from);
  if (renaming.inode) names[renaming.to] = renaming.inode;
}

void Disk::rename(Renaming renaming) {
  if (dies_now()) throw Crash{};
  apply(renaming, names_);
  unsynced_.push_back(std::move(renaming));
}

void Disk::cut_power() {
  const double luck = random_.one_of({0.0, 0.5, 0.9});
  for (const Renaming& renaming : std::exchange(unsynced_, {})) {
    if (random_.chance(luck)) apply(renaming, durable_names_);
  }
  for (auto& [name, inode] : durable_names_) {
    // A new one, since the process that has just died may still hold the old.
    const std::shared_ptr<Inode> old = std::exchange(inode, std::make_shared<Inode>());
    Bytes& kept = inode->durable = old->durable;
    if (random_.chance(luck)) kept.resize(old->live.size());
    for (std::size_t sector = 0; sector * sector_bytes < kept.size(); ++sector) {
      const bool may_be_written = old->is_mapped || old->dirty.contains(sector);
      if (may_be_written && random_.chance(luck)) copy_sector(old->live, kept, sector);
    }
    inode->live = kept;
  }
  names_ = durable_names_;
}

}  // namespace towpath::simulation
