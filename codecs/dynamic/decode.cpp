#include <algorithm>
#include <towpath/codecs/choices.hpp>
#include <towpath/codecs/detail/tables.hpp>
#include <towpath/codecs/frames.hpp>
#include <towpath/codecs/transform.hpp>

#include "values.hpp"

namespace towpath::types {
namespace {

/// Counts `bytes` against the limit on memory. Few bytes of input can stand for many values, and a
/// name is copied into each.
Status charge(Reader& in, std::size_t bytes) {
  return detail::claim_elements(in, 1, 0, std::max<std::size_t>(bytes, 1));
}

template <typename C>
Status read_as(const C& codec, Reader& in, DynamicValue& into) {
  return codec.decode_into(in, into.data.emplace<typename C::value_type>());
}

Status read_integer(const Type& type, Reader& in, Integer& into) {
  const std::uint64_t start = in.offset();
  std::uint64_t bits = 0;
  if (type.kind == Kind::varint) {
    if (Status status = detail::read_varint(in, bits); !status) return status;
    if (type.is_signed) bits = (bits & 1) != 0 ? ~(bits >> 1) : bits >> 1;
  } else {
    const Result<ByteView> bytes = in.take(type.size / 8);
    if (!bytes) return bytes.status();
    if (type.is_signed && bytes->back() >= std::byte{0x80}) bits = UINT64_MAX;
    for (std::size_t index = bytes->size(); index-- > 0;) {
      bits = bits << 8 | std::to_integer<std::uint64_t>((*bytes)[index]);
    }
  }
  into = type.is_signed ? Integer::of(static_cast<std::int64_t>(bits)) : Integer{true, bits};
  return type.range().holds(into) ? Status{} : detail::varint_too_wide(start, type.size);
}

void put_integer(const Type& type, Integer number, DynamicValue& into) {
  if (type.is_signed) {
    into.data = static_cast<std::int64_t>(number.bits);
  } else {
    into.data = number.bits;
  }
}

Status read_length(const Type& type, Reader& in, std::uint64_t& into) {
  const std::uint64_t start = in.offset();
  Integer count;
  if (Status status = read_integer(type, in, count); !status) return status;
  into = count.bits;
  if (count.is_natural) return {};
  return detail::out_of_range(start, "the count", static_cast<std::int64_t>(count.bits), 0,
                              type.range().last.bits);
}

/// The bytes after a count, which is a varint if `count` is null.
Status read_counted(const Type* count, Reader& in, ByteView& into) {
  std::uint64_t size = 0;
  Status status = count == nullptr ? detail::read_varint(in, size) : read_length(*count, in, size);
  if (!status) return status;
  if (!detail::has_claimed(in, size, 1)) return detail::bad_claim(in, size, 1);
  into = detail::advance(in, static_cast<std::size_t>(size));
  return {};
}

/// `bytes`, which were just read from `in`, without a copy if that is shared.
SharedBytes shared(Reader& in, ByteView bytes) {
  const std::shared_ptr<const void>* owner = detail::ReaderAccess::window(in).owner;
  return owner != nullptr ? SharedBytes{*owner, bytes} : SharedBytes::copy_of(bytes);
}

Status read_run(const Type& type, Reader& in, bool is_bare, DynamicValue& into) {
  ByteView bytes;
  if (type.parts.empty() && is_bare) {
    bytes = detail::take_rest(in);
  } else if (Status status =
                 read_counted(type.parts.empty() ? nullptr : type.parts.data(), in, bytes);
             !status) {
    return status;
  }
  if (type.kind == Kind::string) {
    into.data.emplace<std::string>(as_text(bytes));
  } else if (type.is_for_bindings) {
    into.data = DynamicValue::Packed{.data = shared(in, bytes)};
  } else {
    into.data.emplace<Bytes>(bytes.begin(), bytes.end());
  }
  return {};
}

Status read_table(const Type& type, Reader& in, bool is_bare, DynamicValue& into) {
  constexpr std::size_t prefix = detail::size_prefix_bytes;
  constexpr std::size_t smallest_table = 8;
  std::uint64_t size = in.unread().size();
  if (!is_bare) {
    if (!detail::fill(in, prefix)) return detail::shortfall(in, prefix);
    size = std::uint64_t{detail::load_little<std::uint32_t>(in.unread().data())} + prefix;
    if (!detail::has_claimed(in, size, 1)) return detail::bad_claim(in, size, 1);
  }
  if (size < smallest_table + (is_bare ? 0 : prefix)) {
    return in.error(Errc::corrupt, "there are too few bytes for a FlatBuffer");
  }
  ByteView bytes = detail::advance(in, static_cast<std::size_t>(size));
  Writer plain;
  if (!is_bare) {
    // Where there is no identifier, four other bytes are copied to a place that nothing reads.
    detail::write_without_prefix(bytes, true, plain);
    bytes = plain.view();
  }
  Bytes buffer{bytes.begin(), bytes.end()};
  if (type.table) {
    into.data = DynamicValue::Table{type.table, std::move(buffer)};
  } else {
    into.data = std::move(buffer);
  }
  return {};
}

Status read_enum(const Type& type, Reader& in, DynamicValue& into) {
  const std::uint64_t start = in.offset();
  Integer number;
  if (Status status = read_integer(number_of(type), in, number); !status) return status;
  put_integer(number_of(type), number, into);
  if (!type.values) return {};
  if (!type.values->allows(number)) {
    const Range range = type.values->range;
    return detail::enum_out_of_range(&in, start, number.text(), range.first.text(),
                                     range.last.text());
  }
  const auto named = type.values->names.find(number);
  if (named == type.values->names.end()) return {};
  into.data = named->second;
  return charge(in, named->second.size());
}

Status read_list(const Type& element, std::uint64_t count, Reader& in, DynamicValue& into) {
  const std::size_t each = element.has_bytes ? 1 : 0;
  if (Status status = detail::claim_elements(in, count, each, sizeof(DynamicValue)); !status) {
    return status;
  }
  auto& list = into.data.emplace<DynamicValue::List>();
  list.reserve(std::min(static_cast<std::size_t>(count), in.unread().size()));
  for (std::size_t index = 0; index < count; ++index) {
    if (Status status = decode_value(element, in, false, list.emplace_back()); !status) {
      return detail::in_element(std::move(status), &in, index);
    }
  }
  return {};
}

/// Of a vector or an array.
Status read_elements(const Type& element, std::uint64_t count, Reader& in, DynamicValue& into) {
  const auto packed = element.is_for_bindings ? element_of(element) : std::nullopt;
  if (!packed) return read_list(element, count, in, into);
  const std::size_t width = element.size / 8;
  if (!detail::has_claimed(in, count, width)) return detail::bad_claim(in, count, width);
  const ByteView bytes = detail::advance(in, static_cast<std::size_t>(count) * width);
  into.data = DynamicValue::Packed{*packed, shared(in, bytes)};
  return {};
}

Status read_map(const Type& type, std::uint64_t count, Reader& in, DynamicValue& into) {
  const std::size_t each = type.parts[0].has_bytes ? 1 : 0;
  if (Status status = detail::claim_elements(in, count, each, 2 * sizeof(DynamicValue)); !status) {
    return status;
  }
  auto& entries = into.data.emplace<DynamicValue::Entries>();
  for (std::size_t index = 0; index < count; ++index) {
    auto& [key, mapped] = entries.emplace_back();
    Status status = decode_value(type.parts[0], in, false, key);
    if (status) status = decode_value(type.parts[1], in, false, mapped);
    if (!status) return detail::in_element(std::move(status), &in, index);
  }
  return {};
}

Status read_optional(const Type& type, Reader& in, DynamicValue& into) {
  bool flag = false;
  if (Status status = codecs::boolean.decode_into(in, flag); !status) return status;
  into = {};
  if (flag != (type.kind == Kind::optional)) return {};
  const Type& inner = type.parts[0];
  if (!inner.is_nullable()) return in.nested([&] { return decode_value(inner, in, false, into); });
  return in.nested([&] { return read_list(inner, 1, in, into); });
}

Status read_case(const Type& type, Reader& in, DynamicValue& into) {
  std::uint8_t tag = 0;
  if (Status status = codecs::u8.decode_into(in, tag); !status) return status;
  const auto chosen = std::ranges::find(type.parts, tag, &Type::tag);
  if (chosen == type.parts.end()) {
    std::vector<std::uint8_t> tags(type.parts.size());
    std::ranges::transform(type.parts, tags.begin(), &Type::tag);
    return detail::unknown_tag(in.offset() - 1, tag, tags);
  }
  if (Status status = charge(in, 2 * sizeof(DynamicValue) + chosen->label.size()); !status) {
    return status;
  }
  auto& [key, payload] = into.data.emplace<DynamicValue::Entries>().emplace_back();
  key.data = chosen->label;
  return in.nested([&, &slot = payload] { return decode_value(*chosen, in, false, slot); });
}

/// The members that an older writer of a `versioned` struct did not have are left out.
Status read_members(const Type& type, Reader& in, DynamicValue& into) {
  DynamicValue::Entries entries;
  DynamicValue::List list;
  for (std::size_t index = 0; index < type.parts.size(); ++index) {
    const Type& member = type.parts[index];
    if (type.kind == Kind::versioned && index > 0 && member.has_bytes && in.unread().empty()) break;
    Status status = charge(in, 2 * sizeof(DynamicValue) + member.label.size());
    if (status) {
      if (type.is_keyed) entries.emplace_back().key.data = key_of(member, index);
      status = decode_value(member, in, false,
                            type.is_keyed ? entries.back().value : list.emplace_back());
    }
    if (!status) return detail::in_field(std::move(status), &in, shortened(member.label), index);
  }
  if (type.kind == Kind::versioned) detail::take_rest(in);
  if (type.is_keyed) {
    into.data = std::move(entries);
  } else {
    into.data = std::move(list);
  }
  return {};
}

/// Lets the library's wrappers decode what is inside them.
struct Enclosed {
  using value_type = DynamicValue;

  Status decode_into(Reader& in, DynamicValue& into) const {
    return decode_value(*type, in, true, into);
  }

  const Type* type;
};

template <typename Wrapper>
Status read_wrapped(const Wrapper& wrapper, Reader& in, bool is_bare, DynamicValue& into) {
  return is_bare ? wrapper.decode_bare(in, into) : wrapper.decode_into(in, into);
}

}  // namespace

Status decode_value(const Type& type, Reader& in, bool is_bare, DynamicValue& into) {
  const Enclosed inner{type.parts.data()};
  switch (type.kind) {
    case Kind::unknown:
    case Kind::none:
      into = {};
      return {};
    case Kind::boolean:
      return read_as(codecs::boolean, in, into);
    case Kind::character:
      return in.take(1).transform([&](ByteView byte) { into.data = std::string{as_text(byte)}; });
    case Kind::integer:
    case Kind::varint: {
      Integer number;
      return read_integer(type, in, number).transform([&] { put_integer(type, number, into); });
    }
    case Kind::real:
      return type.size == 32 ? read_as(codecs::f32, in, into) : read_as(codecs::f64, in, into);
    case Kind::string:
    case Kind::bytes:
      return read_run(type, in, is_bare, into);
    case Kind::table:
      return read_table(type, in, is_bare, into);
    case Kind::enumeration:
      return read_enum(type, in, into);
    case Kind::duration:
    case Kind::time_point:
    case Kind::custom:
      return decode_value(type.parts[0], in, false, into);
    case Kind::vector:
    case Kind::map: {
      std::uint64_t count = 0;
      if (Status status = read_length(type.parts.back(), in, count); !status) return status;
      return in.nested([&] {
        return type.kind == Kind::map ? read_map(type, count, in, into)
                                      : read_elements(type.parts[0], count, in, into);
      });
    }
    case Kind::array:
      return read_elements(type.parts[0], type.size, in, into);
    case Kind::optional:
    case Kind::controlled:
      return read_optional(type, in, into);
    case Kind::tagged:
      return read_case(type, in, into);
    case Kind::fields:
      return read_members(type, in, into);
    case Kind::versioned:
      return detail::read_frame(codecs::varint, in, [&] { return read_members(type, in, into); });
    case Kind::framed: {
      ByteView body;
      if (Status status = read_counted(&type.parts[1], in, body); !status) return status;
      return detail::inside(in, detail::window_on(in, body),
                            [&] { return inner.decode_into(in, into); });
    }
    case Kind::checksummed:
      return read_wrapped(detail::ChecksummedCodec{inner}, in, is_bare, into);
    case Kind::lz4:
      return read_wrapped(detail::CompressedCodec<Compression::lz4, Enclosed>{inner, 0}, in,
                          is_bare, into);
    case Kind::zstd:
      return read_wrapped(detail::CompressedCodec<Compression::zstd, Enclosed>{inner, 0}, in,
                          is_bare, into);
  }
  return {};
}

}  // namespace towpath::types
