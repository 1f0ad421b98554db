#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <towpath/codecs/detail/buffers.hpp>

namespace towpath::detail {
namespace {

/// A buffer that has grown past this is let go once it is empty.
constexpr std::size_t most_kept = std::size_t{16} << 20;

}  // namespace

Input::Input(std::unique_ptr<InputDevice> device, const DecodeLimits& limits) noexcept
    : device_{std::move(device)}, limits_{limits} {}
Input::Input(Input&& other) noexcept = default;
Input& Input::operator=(Input&& other) noexcept = default;
Input::~Input() = default;

void Input::append(ByteView bytes) {
  recycle();
  make_room(bytes.size());
  retired_.clear();
  copy_bytes(bytes, block_.get() + end_);
  end_ += bytes.size();
}

// Between values, when there can be no views of earlier bytes.
void Input::recycle() noexcept {
  retired_.clear();
  if (start_ != end_) return;
  start_ = end_ = 0;
  if (capacity_ > most_kept) {
    block_.reset();
    capacity_ = 0;
  }
}

// Doubling what is pending keeps the copying linear, and ties memory to bytes that really came.
void Input::make_room(std::size_t count) {
  if (capacity_ - end_ >= count) return;
  const ByteView kept = pending();
  const std::size_t capacity = std::max(Output::block_bytes, 2 * kept.size() + count);
  Block block = std::make_unique_for_overwrite<std::byte[]>(capacity);
  copy_bytes(kept, block.get());
  retired_.push_back(std::move(block_));
  block_ = std::move(block);
  capacity_ = capacity;
  start_ = 0;
  end_ = kept.size();
}

// Reads until `total` bytes are pending, or the device ends or fails.
void Input::receive(std::size_t total) {
  while (device_ && pending().size() < total) {
    if (!started_) started_ = wait_->started();
    make_room(1);
    const std::span<std::byte> room{block_.get() + end_, capacity_ - end_};
    const Result<std::size_t> count =
        device_->read(room, std::min(room.size(), total - pending().size()), *started_);
    if (!count) failure_ = count.status();
    if (!count || *count == 0) return;
    end_ += *count;
  }
}

ByteView Input::extend(ByteView unread, std::size_t wanted) {
  const std::size_t used = visible_ - unread.size();
  if (wanted > limits_.max_bytes - used) {
    failure_ = error_at(Errc::limit_exceeded, offset_,
                        fmt::format("the value takes more than {} bytes; send smaller values or "
                                    "raise DecodeLimits::max_bytes",
                                    limits_.max_bytes));
    return unread;
  }
  receive(used + wanted);
  visible_ = std::min(pending().size(), limits_.max_bytes);
  return pending().first(visible_).subspan(used);
}

void Input::aim(Reader& in) {
  failure_ = {};
  visible_ = std::min(pending().size(), limits_.max_bytes);
  const std::byte* begin = pending().data();
  ReaderAccess::window(in) = {.begin = begin,
                              .at = begin,
                              .end = begin + visible_,
                              .offset = offset_,
                              .source = this,
                              .is_transient = is_transient_};
}

Result<bool> Input::start(Reader& in, const Wait& wait) {
  recycle();
  wait_ = &wait;
  started_.reset();
  failure_ = {};
  // Decoding again is futile until what the last attempt lacked has come, or has passed the limit.
  const std::uint64_t lacked = wanted_ > offset_ ? wanted_ - offset_ : 1;
  const auto needed =
      static_cast<std::size_t>(std::min<std::uint64_t>(lacked - 1, limits_.max_bytes) + 1);
  if (pending().size() < needed) {
    receive(needed);
    if (!failure_) return failure_.error();
    if (pending().empty() || !device_) return false;
  }
  aim(in);
  return true;
}

Result<bool> Input::finish(Reader& in, Status status) {
  if (status) {
    const auto size = static_cast<std::size_t>(in.offset() - offset_);
    if (size == 0) return in.error(Errc::corrupt, "the codec took no bytes, yet bytes are left");
    start_ += size;
    offset_ += size;
    return true;
  }
  const bool ran_out = ReaderAccess::wanted(in) != 0 && failure_.code() != Errc::limit_exceeded;
  wanted_ = ran_out ? ReaderAccess::wanted(in) : 0;
  // What stopped the device matters, not where in the value that happened.
  if (!failure_) return failure_.error();
  if (ran_out && !device_) return false;
  return located(std::move(status), in).error();
}

Status Input::explain_leftover(const Reader& in, Status status) {
  if (!status) return located(std::move(status), in);
  return Error{Errc::invalid_argument,
               "a whole value is still unread; call next until it has none"};
}

Output& Output::operator=(Output&& other) noexcept {
  if (this != &other) {
    close();
    device_ = std::move(other.device_);
    writer_ = std::move(other.writer_);
    sent_ = other.sent_;
    has_given_up_ = other.has_given_up_;
  }
  return *this;
}

Status Output::drain(const Wait& wait) {
  const Wait started = wait.started();
  while (sent_ < writer_.size()) {
    const Result<std::size_t> count = device_->write(writer_.view().subspan(sent_), started);
    has_given_up_ = !count;
    if (!count) return count.status();
    sent_ += *count;
  }
  if (sent_ > most_kept) writer_ = Writer{};
  writer_.clear();
  sent_ = 0;
  return {};
}

Status Output::flush(const Wait& wait) {
  if (Status status = drain(wait); !status) return status;
  return device_->flush();
}

void Output::close() noexcept {
  if (!device_ || writer_.size() == 0) return;
  const bool was_reported = has_given_up_;
  const Status flushed = flush(was_reported ? Wait{Duration::zero()} : Wait{});
  if (flushed || was_reported) return;
  std::fprintf(stderr,
               "towpath: a StreamWriter was destroyed with values that it could not write: %s\n",
               flushed.error().message().c_str());
}

}  // namespace towpath::detail
