#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/detail/buffers.hpp>
#include <towpath/core/wait.hpp>
#include <utility>

namespace towpath {

/// Reads one value after another from a file, pipe, socket or `std::istream`, in memory that
/// depends on the largest value and not on their number. It reads ahead, so it must be the stream's
/// only reader. The stream stays the caller's to keep open and to close. For one thread at a time.
template <Codec C>
class StreamReader {
 public:
  using value_type = typename C::value_type;

  /// Throws if `descriptor` is not open for reading. It may be blocking or not.
  StreamReader(C codec, int descriptor, const DecodeLimits& limits = {})
      : codec_{std::move(codec)}, input_{detail::input_device(descriptor), limits} {}
  /// Nothing can interrupt an `istream`, so with one a `Wait` has no effect.
  StreamReader(C codec, std::istream& stream, const DecodeLimits& limits = {})
      : codec_{std::move(codec)}, input_{detail::input_device(stream), limits} {}

  /// The next value, or nothing if the stream ends cleanly between values. An end inside a value is
  /// `truncated`. No failure consumes anything: after `timed_out` or `cancelled`, or once a file
  /// has grown, the next call takes up the same value, and after damage it gives the same error.
  Result<std::optional<value_type>> read(const Wait& wait = {}) {
    return input_.next(codec_, wait);
  }

  /// The same, reusing the memory of `value`; false at a clean end. After a failure `value` is
  /// valid but unspecified.
  Result<bool> read_into(value_type& value, const Wait& wait = {}) {
    return input_.next(codec_, value, wait);
  }

  /// How many bytes the values read so far took. To repair a torn end, move what follows to another
  /// file rather than deleting it: only `checksummed` can tell a damaged length (`corrupt`) from an
  /// end inside a value, and not after every kind of damage.
  [[nodiscard]] std::uint64_t offset() const noexcept { return input_.offset(); }

 private:
  C codec_;
  detail::Input input_;
};

/// Writes one value after another to a file, pipe, socket or `std::ostream`, through a buffer of
/// 64 KiB plus one value. A reader that has gone is an `io_error` on a descriptor, never a SIGPIPE.
/// The stream stays the caller's to keep open and to close. For one thread at a time.
///
/// The destructor flushes, and reports a failure on standard error; call `flush` first to handle
/// one. It does not wait if the last attempt to write failed, timed out or was cancelled.
template <Codec C>
class StreamWriter {
 public:
  using value_type = typename C::value_type;

  /// Throws if `descriptor` is not open for writing. It may be blocking or not.
  StreamWriter(C codec, int descriptor)
      : codec_{std::move(codec)}, output_{detail::output_device(descriptor)} {}
  /// Nothing can interrupt an `ostream`, so with one a `Wait` has no effect.
  StreamWriter(C codec, std::ostream& stream)
      : codec_{std::move(codec)}, output_{detail::output_device(stream)} {}

  /// Adds `value` to the buffer, first writing that out if it is full. After any failure none of
  /// `value` was taken, and the values before it are still on their way.
  template <typename V = value_type>
  Status write(V&& value, const Wait& wait = {}) {
    if (output_.is_full()) {
      if (Status status = output_.drain(wait); !status) return status;
    }
    return towpath::encode(codec_, std::forward<V>(value), output_.writer());
  }

  /// Hands everything to the operating system; it does not `fsync`. After a failure the stream may
  /// end inside a value for now: the rest is kept, and the next call carries on from there.
  Status flush(const Wait& wait = {}) { return output_.flush(wait); }

 private:
  C codec_;
  detail::Output output_;
};

/// Turns bytes that arrive in any pieces into values. For one thread at a time.
///
/// It decodes again from a value's start whenever enough has come for it to be whole. That is once
/// for a codec that starts with its length (`framed`, `checksummed`, `versioned`, a string, a
/// table); give large values of any other a `framed`.
template <Codec C>
class FrameDecoder {
 public:
  using value_type = typename C::value_type;

  explicit FrameDecoder(C codec, const DecodeLimits& limits = {})
      : codec_{std::move(codec)}, input_{nullptr, limits} {}

  /// Keeps a copy of `bytes`. Call `next` until it has nothing, and memory stays bounded.
  void feed(ByteView bytes) { input_.append(bytes); }

  /// The next value, or nothing until more is fed. After an error it gives only that error.
  Result<std::optional<value_type>> next() { return input_.next(codec_, Wait{}); }

  /// Call when the input has ended and `next` has nothing: `truncated` if it ended inside a value.
  Status finish() { return input_.leftover(codec_); }

 private:
  C codec_;
  detail::Input input_;
};

}  // namespace towpath
