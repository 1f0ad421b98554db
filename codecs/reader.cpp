#include <fmt/format.h>

#include <limits>
#include <string>
#include <towpath/codecs/detail/memory.hpp>
#include <towpath/codecs/detail/reading.hpp>
#include <towpath/codecs/numbers.hpp>

namespace towpath {

Error Reader::error(Errc code, std::string_view what) const {
  return detail::error_at(code, offset(), what);
}

bool Reader::refill(std::size_t count) {
  if (window_.source == nullptr) return false;
  window_.offset = offset();
  const ByteView bytes = window_.source->extend(unread(), count);
  window_.begin = window_.at = bytes.data();
  window_.end = bytes.data() + bytes.size();
  return count <= bytes.size();
}

Error Reader::shortfall(std::size_t count) {
  const std::size_t left = unread().size();
  if (window_.is_enclosed) {
    return error(Errc::corrupt,
                 fmt::format("the value needs {} more bytes, but its frame has only {}; it is "
                             "damaged, or was written by another codec",
                             count, left));
  }
  wanted_ = offset() + std::min<std::uint64_t>(count, UINT64_MAX - offset());
  if (window_.source != nullptr) {
    if (Status failure = window_.source->failure(); !failure) return std::move(failure).error();
  }
  return error(
      Errc::truncated,
      fmt::format("the input ends inside a value, with {} of the next {} bytes", left, count));
}

Error Reader::too_deep() const {
  return error(Errc::limit_exceeded,
               fmt::format("the value nests more than {} deep; raise DecodeLimits::max_depth",
                           limits_.max_depth));
}

namespace detail {

Status shortfall(Reader& in, std::size_t count) { return ReaderAccess::shortfall(in, count); }

Status read_varint(Reader& in, std::uint64_t& into) {
  std::uint64_t value = 0;
  for (std::size_t size = 1;; ++size) {
    if (!fill(in, size)) return shortfall(in, size);
    const auto byte = std::to_integer<std::uint64_t>(in.unread()[size - 1]);
    if (size == max_varint_bytes && byte > 1) return varint_too_wide(in.offset(), 64);
    value |= (byte & 0x7F) << (7 * (size - 1));
    if (byte < 0x80) {
      advance(in, size);
      into = value;
      return {};
    }
  }
}

Status varint_too_wide(std::uint64_t offset, std::size_t bits) {
  return error_at(Errc::corrupt, offset, fmt::format("the varint does not fit {} bits", bits));
}

Status out_of_range(std::uint64_t offset, std::string_view what, std::int64_t value,
                    std::int64_t lowest, std::uint64_t highest) {
  return error_at(Errc::corrupt, offset,
                  fmt::format("{} is {}, outside {} to {}; the input is damaged, or was written by "
                              "another codec",
                              what, value, lowest, highest));
}

Status bad_claim(Reader& in, std::uint64_t count, std::size_t each) {
  if (count <= in.limits().max_bytes / each) {
    return shortfall(in, static_cast<std::size_t>(count) * each);
  }
  const std::string claim = each == 1 ? fmt::format("{} bytes", count)
                                      : fmt::format("{} elements of {} bytes", count, each);
  return in.error(Errc::limit_exceeded,
                  fmt::format("a length claims {}, over the {}-byte limit; send smaller values or "
                              "raise DecodeLimits::max_bytes",
                              claim, in.limits().max_bytes));
}

Status claim_elements(Reader& in, std::uint64_t count, std::size_t each, std::size_t memory) {
  std::size_t& spent = ReaderAccess::memory(in);
  if (count > (in.limits().max_memory_bytes - spent) / memory) {
    return in.error(Errc::limit_exceeded,
                    fmt::format("{} elements take the value over {} bytes of memory; send smaller "
                                "values or raise DecodeLimits::max_memory_bytes",
                                count, in.limits().max_memory_bytes));
  }
  if (each != 0 && !has_claimed(in, count, each)) return bad_claim(in, count, each);
  spent += static_cast<std::size_t>(count) * memory;
  return {};
}

Status in_sequence(Status failure, Reader& in, std::size_t index, std::size_t bytes_after) {
  if (std::uint64_t& wanted = ReaderAccess::wanted(in); wanted != 0) wanted += bytes_after;
  return in_element(std::move(failure), &in, index);
}

Status trailing_bytes(const Reader& in) {
  return in.error(Errc::corrupt,
                  fmt::format("{} bytes are left after the value; the input is damaged, holds "
                              "several values, or was written by another codec",
                              in.unread().size()));
}

Status no_views(const Reader& in) {
  return in.error(Errc::invalid_argument,
                  "a view of compressed or asynchronously read input would outlive its bytes; "
                  "decode with string, bytes or shared_bytes");
}

Status count_does_not_fit(std::size_t count, std::uint64_t highest) {
  return Error{Errc::limit_exceeded,
               fmt::format("a length of {} is over the {} that its count codec can hold; choose a "
                           "wider one",
                           count, highest)};
}

}  // namespace detail
}  // namespace towpath
