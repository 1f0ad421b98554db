#pragma once

// What the library's own codecs know of a Reader, and their errors. Building a message is kept out
// of line, so that a codec inlines to its checks and copies.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <towpath/codecs/reader.hpp>

namespace towpath::detail {

struct ReaderAccess {
  static Window& window(Reader& in) noexcept { return in.window_; }
  static std::size_t& memory(Reader& in) noexcept { return in.memory_; }
  static std::size_t& inflated(Reader& in) noexcept { return in.inflated_; }
  static std::uint64_t& wanted(Reader& in) noexcept { return in.wanted_; }
  static bool fill(Reader& in, std::size_t count) { return in.fill(count); }
  static Error shortfall(Reader& in, std::size_t count) { return in.shortfall(count); }
  static const std::byte* advance(Reader& in, std::size_t count) noexcept {
    return in.advance(count);
  }
};

/// Whether `count` bytes are at hand, after refilling if need be. If not, return `shortfall`.
[[nodiscard]] inline bool fill(Reader& in, std::size_t count) {
  return ReaderAccess::fill(in, count);
}
[[gnu::cold]] Status shortfall(Reader& in, std::size_t count);
/// Consumes bytes that are at hand.
inline ByteView advance(Reader& in, std::size_t count) noexcept {
  return {ReaderAccess::advance(in, count), count};
}
inline ByteView take_rest(Reader& in) noexcept { return advance(in, in.unread().size()); }

/// Reads a varint of any length.
Status read_varint(Reader& in, std::uint64_t& into);

[[nodiscard, gnu::cold]] Error error_at(Errc code, std::uint64_t offset, std::string_view what);
/// "`what` `value` is not one of `lowest` to `highest`", for a value that began at `offset`.
[[gnu::cold]] Status out_of_range(std::uint64_t offset, std::string_view what, std::int64_t value,
                                  std::int64_t lowest, std::uint64_t highest);
[[gnu::cold]] Status trailing_bytes(const Reader& in);
[[gnu::cold]] Status no_views(const Reader& in);
[[gnu::cold]] Status count_does_not_fit(std::size_t count, std::uint64_t highest);

/// These put a step in front of a failure's path. With a reader, they also give its offset to an
/// error that has none, as a user's may not.
[[gnu::cold]] Status in_field(Status failure, const Reader* in, std::string_view name,
                              std::size_t position);
[[gnu::cold]] Status in_element(Status failure, const Reader* in, std::size_t index);
[[gnu::cold]] Status located(Status failure, const Reader& in);

/// Checks a claim of `count` items of `each` bytes against the limit and the bytes there are.
[[nodiscard]] inline bool has_claimed(Reader& in, std::uint64_t count, std::size_t each) {
  return count <= in.limits().max_bytes / each && fill(in, static_cast<std::size_t>(count) * each);
}
/// Says which of the two `has_claimed` failed on.
[[gnu::cold]] Status bad_claim(Reader& in, std::uint64_t count, std::size_t each);

/// Checks a claim of `count` elements, each at least `each` bytes of input and `memory` decoded.
Status claim_elements(Reader& in, std::uint64_t count, std::size_t each, std::size_t memory);
/// `in_element`, which also notes that `bytes_after` more are needed if the input ran out.
[[gnu::cold]] Status in_sequence(Status failure, Reader& in, std::size_t index,
                                 std::size_t bytes_after);

/// Puts a reader's window back on leaving a frame, also if a user's codec throws.
class WindowGuard {
 public:
  WindowGuard(Reader& in, const Window& inner) noexcept
      : window_{ReaderAccess::window(in)}, outer_{std::exchange(window_, inner)} {}
  WindowGuard(const WindowGuard&) = delete;
  WindowGuard& operator=(const WindowGuard&) = delete;
  ~WindowGuard() { window_ = outer_; }

 private:
  Window& window_;
  Window outer_;
};

/// The window on `part`, which lies in the reader's own.
[[nodiscard]] inline Window window_on(Reader& in, ByteView part) noexcept {
  const Window& outer = ReaderAccess::window(in);
  return {.begin = part.data(),
          .at = part.data(),
          .end = part.data() + part.size(),
          .offset = outer.offset + static_cast<std::uint64_t>(part.data() - outer.begin),
          .owner = outer.owner,
          .is_enclosed = true,
          .is_transient = outer.is_transient};
}

/// Runs `decode` with the reader confined to `frame`, all of which it must consume.
template <typename F>
Status inside(Reader& in, const Window& frame, F&& decode) {
  const WindowGuard guard{in, frame};
  if (Status status = in.nested(decode); !status) [[unlikely]] {
    return located(std::move(status), in);
  }
  return in.unread().empty() ? Status{} : trailing_bytes(in);
}

}  // namespace towpath::detail
