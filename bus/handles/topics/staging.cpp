#include "handles/topics/staging.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <iterator>

#include "protocol/topics/stored_log.hpp"
#include "protocol/wire/header_block.hpp"
#include "store/intake.hpp"

namespace towpath::detail {

using protocol::BatchBuilder;

namespace {

/// For an intake that is not mapped. That can fail, so it comes before a batch has the message.
void write_ahead(store::Intake& intake, std::uint64_t sequence, const Outgoing& message) {
  const auto now = std::chrono::system_clock::now();
  if (message.detached) {
    const Batch& batch = *message.detached->batch;
    return intake.append(sequence, true, now, batch.detached, batch.header_block(0));
  }
  Bytes block(message.header_bytes);
  if (!block.empty()) protocol::write_header_block(*message.headers, block.data());
  intake.append(sequence, true, now, message.payload, block);
}

}  // namespace

void Outgoing::own() {
  if (detached) return;
  own_payload = SharedBytes::copy_of(payload);
  payload = own_payload;
  if (headers == nullptr) return;
  own_headers = std::make_unique<Headers>(*headers);
  headers = own_headers.get();
}

Staging::Staging(const PublisherOptions& options, std::size_t max_message_bytes,
                 store::Intake* intake, std::uint64_t first,
                 BatchBuilder::SharedBlocks shared_blocks)
    : budget_{intake != nullptr ? protocol::StoredLog::unsynced_budget(options)
                                : options.budget_bytes},
      max_message_bytes_{max_message_bytes},
      largest_packed_{std::min(max_message_bytes, BatchBuilder::smallest_detached - 1)},
      largest_unsynced_{intake != nullptr ? intake->largest_record() : SIZE_MAX},
      intake_{intake},
      is_intake_written_{intake != nullptr && !intake->is_mapped()},
      compresses_{options.compression != Compression::none},
      compressor_{options.compression},
      is_quick_{intake == nullptr},
      builder_{first, std::move(shared_blocks)} {}

Result<Outgoing> Staging::prepare(const Encoded& message, const Headers* headers) {
  if (message.bytes.size() > max_message_bytes_) {
    return Error{Errc::limit_exceeded,
                 fmt::format("the message has {} bytes, over the limit of {}; send it in parts, or "
                             "raise BusOptions::max_message_bytes at both ends",
                             message.bytes.size(), max_message_bytes_)};
  }
  Outgoing outgoing{message.bytes, headers};
  if (headers != nullptr) {
    const Result<std::size_t> size = protocol::header_block_size(*headers);
    if (!size) return size.error();
    outgoing.header_bytes = *size;
  }
  outgoing.must_sync = must_sync(message.bytes.size(), outgoing.header_bytes);
  if (message.bytes.size() > largest_packed_) {
    static const Headers none;
    outgoing.detached = BatchBuilder::detach(
        message.shared != nullptr ? *message.shared : SharedBytes::copy_of(message.bytes),
        headers != nullptr ? *headers : none, outgoing.header_bytes);
    compressor_.apply(*outgoing.detached);
  }
  return outgoing;
}

Staging::Admission Staging::admit(Outgoing& message, const PlaceInLine* turn, bool at_once,
                                  Time calm_from) {
  if (is_intake_written_) return admit_after_writing(message, turn, at_once);
  const Lock lock{mutex_};
  const std::optional<Admission> kept_out = obstacle(message, turn, at_once);
  return kept_out ? *kept_out : add(message, calm_from);
}

Staging::Admission Staging::admit_after_writing(Outgoing& message, const PlaceInLine* turn,
                                                bool at_once) {
  const Lock writing{writing_};
  Lock lock{mutex_};
  if (const std::optional<Admission> kept_out = obstacle(message, turn, at_once)) return *kept_out;
  const std::uint64_t sequence = builder_.next_sequence();
  lock.unlock();
  try {
    write_ahead(*intake_, sequence, message);
  } catch (const Exception& failure) {
    message.refusal = failure.error();
    return Admission::refused;
  }
  lock.lock();
  return add(message, Time::max());
}

std::optional<Staging::Admission> Staging::obstacle(Outgoing& message, const PlaceInLine* turn,
                                                    bool at_once) const {
  if (!is_open_ || store_trouble_) {
    message.refusal = is_open_ ? *store_trouble_ : Errc::closed;
    return Admission::refused;
  }
  const bool is_first = turn != nullptr ? *turn == line_.begin() : may_skip_line();
  if (!at_once && !(is_first && has_budget() && !is_store_full_)) return Admission::no_room;
  if (intake_ != nullptr && !intake_->has_room(message.payload.size(), message.header_bytes)) {
    return Admission::no_room;
  }
  return std::nullopt;
}

Staging::Admission Staging::add(Outgoing& message, Time calm_from) {
  const std::uint64_t sequence = builder_.next_sequence();
  const bool is_mapped = intake_ != nullptr && !is_intake_written_;
  const bool is_alone = !has_uncollected_.load(std::memory_order_relaxed) &&
                        !has_lone_.load(std::memory_order_acquire) && !message.tracker;
  has_uncollected_.store(true, std::memory_order_relaxed);
  if (message.on_synced) unsynced_.emplace_back(sequence, std::move(*message.on_synced));

  if (message.tracker) trackers_.emplace_back(sequence, std::move(*message.tracker));
  if (message.detached) {
    seal();
    builder_.number(*message.detached);
    message.detached->batch->born = Clock::now();
    message.detached->batch->sent_at = std::chrono::system_clock::now();
    if (const Batch& batch = *message.detached->batch; is_mapped) {
      intake_->append(sequence, true, batch.sent_at, batch.detached, batch.header_block(0));
    }
    charged_ += message.detached->cost;
    sealed_.push_back(std::move(*message.detached));
    return Admission::added_at_edge;
  }

  const std::size_t record = protocol::record_size(message.payload.size(), message.header_bytes);
  while (!builder_.grow(record)) seal();
  const bool is_edge = builder_.is_empty();
  if (is_edge) {
    has_open_batch_.store(true, std::memory_order_relaxed);
    opened_at_ = Clock::now();
    opened_on_ = std::chrono::system_clock::now();
  }
  if (message.headers != nullptr) {
    builder_.append(message.payload, *message.headers, message.header_bytes);
  } else {
    builder_.append(message.payload);
  }
  if (is_mapped) {
    intake_->append(sequence, is_edge, opened_on_, message.payload,
                    builder_.last_header_block(message.header_bytes));
  }
  charged_ += record;
  if (is_alone && opened_at_ >= calm_from) {
    lone_ = close_batch();
    has_lone_.store(true, std::memory_order_release);
    has_uncollected_.store(false, std::memory_order_release);
  }
  return is_edge ? Admission::added_at_edge : Admission::added;
}

protocol::Sealed Staging::close_batch() {
  has_open_batch_.store(false, std::memory_order_relaxed);
  charged_ -= builder_.size();
  protocol::Sealed sealed = builder_.seal();
  sealed.batch->born = opened_at_;
  sealed.batch->sent_at = opened_on_;
  compressor_.apply(sealed);
  charged_ += sealed.cost;
  return sealed;
}

void Staging::seal() {
  if (!builder_.is_empty()) sealed_.push_back(close_batch());
}

bool Staging::would_compress() const {
  if (!compresses_ || !has_open_batch()) return false;
  const Lock lock{mutex_};
  return builder_.size() >= protocol::BatchCompressor::smallest_body;
}

void Staging::seal_open_batch() {
  const Lock lock{mutex_};
  seal();
}

Status Staging::reserve_waiting(std::size_t bytes) {
  const std::size_t limit = std::max(budget_, std::size_t{16} << 20);
  if (waiting_bytes_.fetch_add(bytes) < limit) return {};
  release_waiting(bytes);
  return Error{Errc::overloaded,
               fmt::format("sends that wait for room hold over {} bytes already; wait for their "
                           "futures before sending more, or raise budget_bytes",
                           limit)};
}

Staging::PlaceInLine Staging::join_line() {
  auto signal = std::make_shared<Signal>();
  const Lock lock{mutex_};
  has_line_ = true;  // either `release` sees this, or this sender sees what was released
  return line_.insert(line_.end(), std::move(signal));
}

void Staging::leave_line(PlaceInLine turn) {
  std::shared_ptr<Signal> next;
  {
    const Lock lock{mutex_};
    line_.erase(turn);
    has_line_.store(!line_.empty(), std::memory_order_relaxed);
    next = first_to_wake();
  }
  if (next) next->notify_all();
}

std::shared_ptr<Signal> Staging::first_to_wake() const {
  return !line_.empty() && (has_budget() || !is_open_ || store_trouble_) ? line_.front() : nullptr;
}

void Staging::take_lone(Collected& into) {
  if (!has_lone_.load(std::memory_order_acquire)) return;
  into.batches.push_back(std::move(lone_));
  has_lone_.store(false, std::memory_order_release);
}

void Staging::collect(Sealing sealing, Collected& into) {
  into.has_open_batch = false;
  if (!has_uncollected_.load(std::memory_order_acquire)) return take_lone(into);
  const Lock lock{mutex_};
  take_lone(into);
  if (sealing == Sealing::always || (sealing == Sealing::if_alone && sealed_.empty())) seal();
  std::ranges::move(sealed_, std::back_inserter(into.batches));
  sealed_.clear();
  into.trackers.swap(trackers_);
  into.unsynced.swap(unsynced_);
  into.has_open_batch = !builder_.is_empty();
  has_uncollected_.store(into.has_open_batch, std::memory_order_relaxed);
}

void Staging::charge(std::size_t bytes) {
  const Lock lock{mutex_};
  charged_ += bytes;
}

std::shared_ptr<Signal> Staging::release(std::size_t bytes) {
  const std::size_t before = released_.fetch_add(bytes);
  if (!has_line_) return nullptr;
  const Lock lock{mutex_};
  const bool had_budget = charged_ - before < budget_;
  return had_budget ? nullptr : first_to_wake();
}

void Staging::on_synced(std::uint64_t sequence) {
  const Lock lock{is_intake_written_ ? writing_ : mutex_};
  intake_->on_synced(sequence);
}

std::shared_ptr<Signal> Staging::on_stored(bool is_full, const Status& trouble) {
  const Lock lock{mutex_};
  is_store_full_ = is_full;
  store_trouble_ = trouble ? std::nullopt : std::optional{trouble.error()};
  return first_to_wake();
}

std::shared_ptr<Signal> Staging::close() {
  const Lock writing{writing_};  // a message that is in the intake must be in a batch too
  const Lock lock{mutex_};
  is_open_ = is_quick_ = false;
  return first_to_wake();
}

bool Staging::is_blocked() const {
  if (!has_line_.load(std::memory_order_relaxed)) return false;
  const Lock lock{mutex_};
  return !line_.empty() && (intake_ != nullptr ? is_store_full_ : !has_budget());
}

std::uint64_t Staging::next_sequence() const {
  const Lock lock{mutex_};
  return builder_.next_sequence();
}

}  // namespace towpath::detail
