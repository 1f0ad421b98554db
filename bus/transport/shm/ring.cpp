#include "transport/shm/ring.hpp"

#include <sched.h>

#include <algorithm>
#include <utility>

#include "transport/loop/passage.hpp"

namespace towpath::transport::shm {

std::uint32_t current_core() noexcept { return static_cast<std::uint32_t>(::sched_getcpu() + 1); }

std::size_t RingWriter::room() const noexcept {
  const std::uint64_t used = written_ - read_;
  return used <= ring_.bytes.size() ? ring_.bytes.size() - used : 0;
}

bool RingWriter::has_room(std::size_t size) noexcept {
  if (room() < size) read_ = ring_.control->read.load();
  return room() >= size;
}

std::size_t RingWriter::write(ByteView bytes) noexcept {
  const std::size_t size = has_room(bytes.size()) ? bytes.size() : room();
  const std::size_t at = written_ & (ring_.bytes.size() - 1);
  const std::size_t before_end = std::min(size, ring_.bytes.size() - at);
  std::copy_n(bytes.data(), before_end, ring_.bytes.data() + at);
  std::copy_n(bytes.data() + before_end, size - before_end, ring_.bytes.data());
  written_ += size;
  return size;
}

bool RingWriter::publish() noexcept {
  if (std::exchange(published_, written_) == written_) return false;
  RingControl& control = *ring_.control;
  note_passage(std::memory_order_release);
  control.writer_core.store(current_core(), std::memory_order_relaxed);
  control.written.store(written_);
  return control.is_reader_awake.load() == 0 && control.is_reader_awake.exchange(1) == 0;
}

bool RingWriter::await_room() noexcept {
  ring_.control->wants_room.store(1);
  const std::size_t before = room();
  read_ = ring_.control->read.load();
  return room() <= before;
}

bool RingReader::refresh() noexcept {
  const std::uint64_t written = ring_.control->written.load();
  note_passage(std::memory_order_acquire);
  if (written - read_ > ring_.bytes.size()) return false;
  written_ = written;
  return true;
}

std::size_t RingReader::read(std::span<std::byte> into) noexcept {
  const std::size_t size = std::min(into.size(), available());
  const std::size_t at = read_ & (ring_.bytes.size() - 1);
  const std::size_t before_end = std::min(size, ring_.bytes.size() - at);
  std::copy_n(ring_.bytes.data() + at, before_end, into.data());
  std::copy_n(ring_.bytes.data(), size - before_end, into.data() + before_end);
  read_ += size;
  return size;
}

bool RingReader::release() noexcept {
  if (std::exchange(released_, read_) == read_) return false;
  RingControl& control = *ring_.control;
  control.read.store(read_);
  return control.wants_room.load() != 0 && control.wants_room.exchange(0) != 0;
}

bool RingReader::await_input() noexcept {
  ring_.control->is_reader_awake.store(0);
  return ring_.control->written.load() == written_;
}

}  // namespace towpath::transport::shm
