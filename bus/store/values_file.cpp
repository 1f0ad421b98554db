#include "store/values_file.hpp"

#include <fmt/core.h>

#include "store/block.hpp"

namespace towpath::store {

std::uint64_t write_values(Folder& folder, std::uint64_t salt,
                           const protocol::StoreJob::Values& values) {
  FrameWriter frames{salt};
  frames.add_block(make_block(ValuesHead{values.end, values.evicted, values.values.size()}));
  for (const auto& value : values.values) frames.add(value);
  write_whole(folder, values_file_name, frames.parts());
  return frames.size();
}

std::optional<protocol::StoreJob::Values> read_values(const Folder& folder, std::uint64_t salt) {
  const std::unique_ptr<File> file = folder.open(values_file_name);
  if (!file) return std::nullopt;
  ValuesHead head;
  std::uint64_t offset = read_block(*file, head);
  protocol::StoreJob::Values values{{}, head.end, head.evicted};
  FrameReader frames{*file, salt};
  for (std::uint64_t least = 1; values.values.size() < head.count;) {
    const std::optional<FrameHead> frame = frames.head_at(offset);
    const bool is_in_order =
        frame && frame->sequences.first >= least && frame->sequences.end <= head.end;
    std::shared_ptr<Batch> value = is_in_order ? frames.read_batch(*frame) : nullptr;
    if (!value)
      throw damage(file->path(), fmt::format("the value at byte {} cannot be read", offset));
    values.values.push_back(std::move(value));
    least = frame->sequences.end;
    offset = frame->end();
  }
  return values;
}

}  // namespace towpath::store
