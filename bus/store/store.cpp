// A store's jobs. Opening it is in store_opening.cpp.
#include "store/store.hpp"

#include <fmt/core.h>

#include "store/values_file.hpp"

namespace towpath::store {
namespace {

using protocol::StoreJob;
using protocol::StoreResult;

/// Bounds what opening reads to bring the last values up to date.
constexpr std::uint64_t longest_replay = std::uint64_t{64} << 20;

/// Returns what `action` threw, if anything.
std::optional<Error> error_of(Function<void()> action) {
  try {
    action();
  } catch (const Exception& thrown) {
    return thrown.error();
  } catch (const std::exception& thrown) {
    return Error{Errc::io_error, fmt::format("the store has failed: {}", thrown.what())};
  }
  return std::nullopt;
}

/// Notes a lack of descriptors, which passes. Returns whether `action` was done.
bool unless_starved(StoreResult& result, Function<void()> action) {
  try {
    action();
    return true;
  } catch (const NoDescriptor& starved) {
    result.no_descriptor =
        Error{starved.code(), starved.error().message() + "; the store goes on once it has one"};
    return false;
  }
}

}  // namespace

StoreResult Store::run(StoreJob job) {
  StoreResult result;
  if (!failure_) {
    if (const std::optional<Error> error = error_of([&] { write(job, result); })) {
      failure_ =
          Error{error->code(),
                error->message() + "; the store takes nothing more until it is opened again"};
    }
  }
  const auto note = [&](std::optional<Error> error) {
    failure_ = failure_ ? failure_ : std::move(error);
  };
  for (const StoreJob::Read& wanted : job.reads) {
    StoreResult::Read& found = result.reads.emplace_back(StoreResult::Read{wanted.reader});
    const std::optional<Error> error =
        error_of([&] { unless_starved(result, [&] { read(wanted, found); }); });
    found.has_failed = error.has_value();
    note(error);
  }
  for (const StoreJob::Seek& seek : job.seeks) {
    StoreResult::Seek& found = result.seeks.emplace_back(StoreResult::Seek{seek.reader});
    const auto find = [&] {
      found.sequence = std::max(segments_->find(seek.time), state_.bookmarks.first);
    };
    note(error_of([&] {
      if (!unless_starved(result, find)) result.seeks.pop_back();
    }));
  }
  describe(result);
  return result;
}

void Store::write(StoreJob& job, StoreResult& result) {
  const auto unless_full = [&](Function<void()> action) {
    try {
      if (!unless_starved(result, std::move(action))) result.no_space = result.no_descriptor;
    } catch (const DiskFull& full) {
      result.no_space =
          Error{full.code(), full.error().message() + "; make room, and the store goes on"};
    }
  };
  for (const auto& batch : job.batches) bytes_since_values_ += protocol::held_bytes(*batch);
  unwritten_.insert(unwritten_.end(), job.batches.begin(), job.batches.end());
  unwritten_letters_.insert(unwritten_letters_.end(), job.letters.begin(), job.letters.end());
  if (job.last_values) unwritten_values_ = std::move(job.last_values);
  was_purged_ = was_purged_ || job.was_purged;

  const Time start = Clock::now();
  const std::uint64_t before = segments_->synced();
  unless_full([&] { segments_->append(unwritten_); });
  segments_->sync();
  if (segments_->synced() > before) {
    ++syncs_;
    sync_time_ += Clock::now() - start;
  }
  if (!job.bookmarks) return;
  unless_full([&] {
    save(std::move(*job.bookmarks));
    result.has_saved = true;
  });
}

void Store::save(protocol::Bookmarks bookmarks) {
  letters_->add(unwritten_letters_);
  unwritten_letters_.clear();
  if (unwritten_values_) {
    values_bytes_ = write_values(*folder_, state_.salt, *unwritten_values_);
    values_end_ = std::exchange(unwritten_values_, std::nullopt)->end;
    bytes_since_values_ = 0;
  }
  state_.synced = segments_->synced();
  state_.bookmarks = std::move(bookmarks);
  letters_->compact(std::exchange(was_purged_, false));
  state_files_.save(state_);
  while (oldest_dead_file_ < state_.dead_file) folder_->remove(dead_file_name(oldest_dead_file_++));
  segments_->remove_before(state_.bookmarks.first);
}

void Store::read(const StoreJob::Read& read, StoreResult::Read& found) {
  std::size_t bytes = 0;
  const auto keep = [&](std::shared_ptr<Batch> batch) {
    bytes += protocol::held_bytes(*batch);
    found.batches.push_back(std::move(batch));
  };
  const std::uint64_t first = state_.bookmarks.first;
  std::uint64_t next = 0;
  for (const Range& wanted : read.wanted) {
    next = std::max(next, wanted.first);
    for (const std::uint64_t end = std::min(wanted.end, first); next < end && bytes < read.bytes;) {
      std::shared_ptr<Batch> letter = letters_->find({next, end});
      const std::uint64_t kept = letter ? letter->first : end;
      if (next < kept) found.absent.push_back({next, kept});
      next = letter ? kept + 1 : end;
      if (letter) keep(std::move(letter));
    }
    if (bytes >= read.bytes) return;
    segments_->read({next, wanted.end}, [&](Range sequences, std::shared_ptr<Batch> batch) {
      batch ? keep(std::move(batch)) : found.absent.push_back(sequences);
      next = sequences.end;
      return bytes < read.bytes;
    });
  }
}

void Store::describe(StoreResult& result) const {
  const std::uint64_t bytes =
      segments_->bytes() + state_.dead_bytes + values_bytes_ + state_files_.bytes() + intake_bytes_;
  // What is in the intake when the store fills up must still be written, in frames.
  const std::uint64_t usable =
      limit_bytes_ - std::min<std::uint64_t>(limit_bytes_, 3 * intake_bytes_);
  // Last values must not fill the store, since only new messages can replace them.
  const std::uint64_t counted = bytes - (values_bytes_ - std::min(values_bytes_, usable / 4));
  result.synced = segments_->synced();
  result.is_full = counted > usable;
  result.failure = failure_;
  result.values_end = values_end_;
  result.wants_values =
      state_.keeps_last && bytes_since_values_ > longest_replay + 4 * values_bytes_;
  result.stats = {
      .folder = folder_->path(), .bytes = bytes, .syncs = syncs_, .sync_time = sync_time_};

  // Room is asked for a segment early, so that senders need not wait while it is made.
  const std::deque<Segments::Segment>& all = segments_->all();
  const bool is_disk_full = result.no_space && !result.no_descriptor;
  std::uint64_t left = counted;
  for (std::size_t i = 0; i < all.size(); left -= all[i++].bytes) {
    if (left + segment_bytes_ <= usable && !(is_disk_full && i == 0)) break;
    const bool is_last = i + 1 == all.size();
    if (!is_last || is_disk_full || left > usable)
      result.surplus.push_back(is_last ? result.synced : all[i + 1].first);
  }
}

}  // namespace towpath::store
