#pragma once

// The part of streaming that does not depend on the codec.

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <towpath/codecs/detail/dispatch.hpp>
#include <towpath/core/wait.hpp>
#include <vector>

namespace towpath::detail {

class InputDevice {
 public:
  virtual ~InputDevice() = default;
  /// Reads into `room` what there is, waiting for no more than `needed` bytes. Zero is the end.
  virtual Result<std::size_t> read(std::span<std::byte> room, std::size_t needed,
                                   const Wait& wait) = 0;
};

class OutputDevice {
 public:
  virtual ~OutputDevice() = default;
  /// Writes some of `bytes`, and says how many.
  virtual Result<std::size_t> write(ByteView bytes, const Wait& wait) = 0;
  virtual Status flush() { return {}; }
};

/// These throw for a descriptor that is not open in that direction.
std::unique_ptr<InputDevice> input_device(int descriptor);
std::unique_ptr<OutputDevice> output_device(int descriptor);
std::unique_ptr<InputDevice> input_device(std::istream& stream);
std::unique_ptr<OutputDevice> output_device(std::ostream& stream);

/// Bytes that have arrived and are not yet a value. They are consumed only once a whole value has
/// decoded, so an attempt that fails or is cancelled can be made again.
class Input final : private ByteSource {
 public:
  /// Without a device, bytes come by `append`.
  Input(std::unique_ptr<InputDevice> device, const DecodeLimits& limits) noexcept;
  Input(Input&& other) noexcept;
  Input& operator=(Input&& other) noexcept;
  ~Input();

  void append(ByteView bytes);
  void forbid_views() noexcept { is_transient_ = true; }
  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }
  /// Whether the last attempt ended because the device had nothing more in time.
  [[nodiscard]] bool is_starved() const noexcept { return failure_.code() == Errc::timed_out; }

  /// Decodes the next value. False if there is none: at the device's end or, without a device,
  /// until more is appended.
  template <typename C, typename Into>
  Result<bool> next(const C& codec, Into& into, const Wait& wait) {
    Reader in{ByteView{}, limits_};
    Result<bool> started = start(in, wait);
    if (!started || !*started) return started;
    return finish(in, read(codec, in, into));
  }

  template <typename C>
  Result<std::optional<ValueOf<C>>> next(const C& codec, const Wait& wait) {
    std::optional<ValueOf<C>> value;
    Result<bool> found = next(codec, slot_in(value), wait);
    if (!found) return std::move(found).error();
    if (!*found) value.reset();
    return Result<std::optional<ValueOf<C>>>{std::in_place, std::move(value)};
  }

  /// Without a device: why the bytes that are left are no value.
  template <typename C>
  Status leftover(const C& codec) {
    if (pending().empty()) return {};
    Reader in{ByteView{}, limits_};
    aim(in);
    Slot<ValueOf<C>> value{};
    return explain_leftover(in, read(codec, in, value));
  }

 private:
  using Block = std::unique_ptr<std::byte[]>;

  [[nodiscard]] ByteView pending() const noexcept { return {block_.get() + start_, end_ - start_}; }
  Result<bool> start(Reader& in, const Wait& wait);
  void aim(Reader& in);
  Result<bool> finish(Reader& in, Status status);
  static Status explain_leftover(const Reader& in, Status status);
  void recycle() noexcept;
  void make_room(std::size_t count);
  void receive(std::size_t total);
  ByteView extend(ByteView unread, std::size_t wanted) override;
  Status failure() override { return failure_; }

  std::unique_ptr<InputDevice> device_;
  DecodeLimits limits_;
  Block block_;
  std::size_t capacity_ = 0;
  std::size_t start_ = 0;
  std::size_t end_ = 0;
  std::vector<Block> retired_;  // outgrown during this value, which may hold views of them
  std::uint64_t offset_ = 0;    // of `start_`
  std::uint64_t wanted_ = 0;    // no value can end before this offset
  std::size_t visible_ = 0;     // how much of what is pending the reader has been shown
  bool is_transient_ = false;

  // These belong to the attempt under way.
  const Wait* wait_ = nullptr;
  std::optional<Wait> started_;  // the clock is read only when the device is
  Status failure_;
};

/// Whole values on their way to a device.
class Output {
 public:
  explicit Output(std::unique_ptr<OutputDevice> device) noexcept : device_{std::move(device)} {}
  Output(Output&& other) noexcept = default;
  Output& operator=(Output&& other) noexcept;
  ~Output() { close(); }

  [[nodiscard]] Writer& writer() noexcept { return writer_; }
  [[nodiscard]] bool is_full() const noexcept { return writer_.size() >= block_bytes; }
  /// Writes what is buffered. After a failure the rest is still there.
  Status drain(const Wait& wait);
  Status flush(const Wait& wait);

  static constexpr std::size_t block_bytes = std::size_t{64} << 10;

 private:
  void close() noexcept;

  std::unique_ptr<OutputDevice> device_;
  Writer writer_;
  std::size_t sent_ = 0;  // of the bytes in `writer_`
  bool has_given_up_ = false;
};

}  // namespace towpath::detail
