#pragma once

// Codecs as the bus uses them. A message is delimited from outside, so a string or bytes go without
// their count and a table without its size.

#include <memory>
#include <optional>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/detail/scratch.hpp>
#include <towpath/codecs/flat.hpp>
#include <utility>

namespace towpath::detail {

/// The bytes of `value` as one message: its own memory where possible, otherwise in `scratch`.
template <Codec C, typename V>
[[gnu::always_inline]] inline Result<Encoded> encode_message(const C& codec, V&& value,
                                                             MessageBuffer& scratch) {
  if constexpr (!Encodable<C, V>) {
    return refuse_value<C, V>().error();
  } else if constexpr (requires { codec.encode_record(std::forward<V>(value), scratch); }) {
    return codec.encode_record(std::forward<V>(value), scratch);
  } else {
    Writer& out = scratch.borrow<ScratchWriter>().writer;
    if (Status status = write_bare(codec, std::forward<V>(value), out); !status) [[unlikely]] {
      return std::move(status).error();
    }
    return Encoded{out.view()};
  }
}

/// Decodes the whole of `bytes`, reusing the value in `into` if there is one. Values that can do so
/// share `owner`, or copy if it is null. After a failure `into` is fit only for reuse.
template <Codec C>
[[gnu::always_inline]] inline Status decode_message(const C& codec, ByteView bytes,
                                                    const std::shared_ptr<const void>& owner,
                                                    const DecodeLimits& limits,
                                                    std::optional<typename C::value_type>& into) {
  auto& slot = slot_in(into);
  if constexpr (requires { codec.decode_record(bytes, owner, limits, slot); }) {
    return codec.decode_record(bytes, owner, limits, slot);
  } else {
    Reader in{bytes, limits};
    if (owner) ReaderAccess::window(in).owner = &owner;
    return at_end(read_bare(codec, in, slot), in);
  }
}

}  // namespace towpath::detail
