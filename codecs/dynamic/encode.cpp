#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <set>
#include <towpath/codecs/detail/tables.hpp>
#include <towpath/codecs/frames.hpp>
#include <towpath/codecs/strings.hpp>

#include "values.hpp"

namespace towpath::types {
namespace {

using List = DynamicValue::List;
using Entries = DynamicValue::Entries;
using Packed = DynamicValue::Packed;

Error misfit(std::string message) { return {Errc::invalid_argument, std::move(message)}; }

void write_integer(const Type& type, Integer number, Writer& out) {
  std::byte* to = out.reserve(detail::max_varint_bytes);
  if (type.kind == Kind::integer) {
    detail::store_little(number.bits, to);
    out.commit(to + type.size / 8);
  } else if (type.is_signed) {
    out.commit(codecs::zigzag.store(static_cast<std::int64_t>(number.bits), to));
  } else {
    out.commit(codecs::varint.store(number.bits, to));
  }
}

Status write_length(const Type& type, std::size_t count, Writer& out) {
  const std::uint64_t highest = type.range().last.bits;
  if (count > highest) return detail::count_does_not_fit(count, highest);
  write_integer(type, {true, count}, out);
  return {};
}

/// JSON has no bytes, so there they are hex, and text that is not UTF-8 is a list of its bytes.
Result<Bytes> bytes_in(const DynamicValue& value, bool is_text) {
  if (const auto* bytes = value.get_if<Bytes>()) return *bytes;
  if (const auto* text = value.get_if<std::string>()) {
    const ByteView letters = as_bytes(*text);
    if (is_text) return Bytes{letters.begin(), letters.end()};
    if (std::optional<Bytes> bytes = from_hex(*text)) return *std::move(bytes);
  }
  const auto* list = value.get_if<List>();
  if (list == nullptr) {
    return unexpected_value(is_text ? "a string" : "bytes in hex, two digits each", value);
  }
  const Type u8{.kind = Kind::integer, .size = 8};
  Bytes bytes;
  for (const DynamicValue& item : *list) {
    const Result<Integer> byte = to_integer(item, u8);
    if (!byte) return unexpected_value(is_text ? "a string" : "bytes", value);
    bytes.push_back(static_cast<std::byte>(byte->bits));
  }
  return bytes;
}

/// The same without JSON's stand-ins, and without a copy.
Result<ByteView> exact_bytes_in(const DynamicValue& value, bool is_text) {
  if (is_text) {
    if (const auto* text = value.get_if<std::string>()) return as_bytes(*text);
    return unexpected_value("a string", value);
  }
  if (const auto* bytes = value.get_if<Bytes>()) return ByteView{*bytes};
  if (const auto* packed = value.get_if<Packed>()) return packed->data.view();
  return unexpected_value("bytes", value);
}

std::string labels_text(const Type& type) {
  std::vector<std::string> labels;
  labels.reserve(type.parts.size());
  for (const Type& part : type.parts) labels.push_back(key_of(part, labels.size()));
  return shortened(fmt::to_string(fmt::join(labels, ", ")));
}

Status write_enum(const Type& type, const DynamicValue& value, Writer& out) {
  const EnumValues* values = type.values.get();
  const Type& base = number_of(type);
  Result<Integer> number = Errc::not_found;
  if (const auto* name = value.get_if<std::string>(); name == nullptr) {
    number = to_integer(value, base);
    if (!number && !value.is_null()) return number.status();
  } else if (values != nullptr && values->numbers.contains(*name)) {
    number = values->numbers.at(*name);
  }
  if (!number || !base.range().holds(*number) || (values != nullptr && !values->allows(*number))) {
    return unexpected_value(text_of(type), value);
  }
  write_integer(base, *number, out);
  return {};
}

/// An object's keys are strings, also where a map's are numbers.
DynamicValue as_key(const Type& type, const DynamicValue& key) {
  const Kind kind = type.content().kind;
  if (kind == Kind::optional || kind == Kind::controlled)
    return as_key(type.content().parts[0], key);
  const bool is_number = type.content().is_integer() || kind == Kind::enumeration ||
                         kind == Kind::duration || kind == Kind::time_point;
  const auto* text = key.get_if<std::string>();
  if (!is_number || text == nullptr || !Integer::parse(*text)) return key;
  return {DynamicValue::Decimal{*text}};
}

class Encoder {
 public:
  Encoder(Writer& out, const DynamicCodec::TableBuilder& build_table)
      : out_{out}, build_table_{build_table} {}

  Status write(const Type& type, const DynamicValue& value, bool is_bare = false) {
    switch (type.kind) {
      case Kind::unknown:
      case Kind::none:
        return value.is_null() ? Status{} : unexpected_value("null", value);
      case Kind::boolean:
        if (const auto* flag = value.get_if<bool>()) return codecs::boolean.encode(*flag, out_);
        return unexpected_value("true or false", value);
      case Kind::integer:
      case Kind::varint:
        return to_integer(value, type).transform([&](Integer number) {
          write_integer(type, number, out_);
        });
      case Kind::real:
        return write_real(type, value);
      case Kind::character:
      case Kind::string:
      case Kind::bytes:
        return write_run(type, value, is_bare);
      case Kind::table:
        return write_table(type, value, is_bare);
      case Kind::enumeration:
        return write_enum(type, value, out_);
      case Kind::duration:
      case Kind::time_point:
      case Kind::custom:
        return write(type.parts[0], value);
      case Kind::vector:
      case Kind::array:
        return write_list(type, value);
      case Kind::map:
        return write_map(type, value);
      case Kind::optional:
      case Kind::controlled:
        return write_optional(type, value);
      case Kind::tagged:
        return write_case(type, value);
      case Kind::fields:
        return write_members(type, value);
      case Kind::versioned:
        return detail::write_frame(codecs::varint, out_,
                                   [&] { return write_members(type, value); });
      case Kind::framed:
      case Kind::checksummed:
      case Kind::lz4:
      case Kind::zstd:
        return write_wrapped(type, value, is_bare);
    }
    return {};
  }

 private:
  Status write_real(const Type& type, const DynamicValue& value) {
    if (type.is_for_bindings) {
      if (value.get_if<std::string>() != nullptr) return unexpected_value(text_of(type), value);
      const auto* wide = value.get_if<double>();
      if (type.size == 32 && wide != nullptr && std::abs(*wide) <= FLT_MAX) {
        return codecs::f32.encode(static_cast<float>(*wide), out_);
      }
    }
    if (type.size == 32) {
      return to_float(value).and_then([&](float real) { return codecs::f32.encode(real, out_); });
    }
    return to_double(value).and_then([&](double real) { return codecs::f64.encode(real, out_); });
  }

  Status write_run(const Type& type, const DynamicValue& value, bool is_bare) {
    const bool is_text = type.kind != Kind::bytes;
    const Result<Bytes> copy = type.is_for_bindings ? Bytes{} : bytes_in(value, is_text);
    if (!copy) return copy.status();
    const Result<ByteView> bytes =
        type.is_for_bindings ? exact_bytes_in(value, is_text) : ByteView{*copy};
    if (!bytes) return bytes.status();
    Status status;
    if (type.kind == Kind::character) {
      if (bytes->size() != 1) status = unexpected_value("a string of one byte", value);
    } else if (!type.parts.empty()) {
      status = write_length(type.parts[0], bytes->size(), out_);
    } else if (!is_bare) {
      status = codecs::varint.encode(bytes->size(), out_);
    }
    if (status) out_.write(*bytes);
    return status;
  }

  Status write_table(const Type& type, const DynamicValue& value, bool is_bare) {
    constexpr std::size_t smallest_table = 8;
    constexpr std::size_t widest_alignment = 32;
    const auto* table = value.get_if<DynamicValue::Table>();
    const bool needs_building = type.table && build_table_ && value.get_if<Bytes>() == nullptr;
    const Result<Bytes> buffer = table != nullptr ? table->buffer
                                 : needs_building ? build_table_(*type.table, value)
                                                  : bytes_in(value, false);
    if (!buffer) return buffer.status();
    if (buffer->size() < smallest_table) return misfit("there are too few bytes for a FlatBuffer");
    if (is_bare) {
      out_.write(*buffer);
    } else {
      // Where there is no identifier, four other bytes are copied into the padding.
      detail::write_with_prefix(*buffer, true, widest_alignment, out_);
    }
    return {};
  }

  Status write_list(const Type& type, const DynamicValue& value) {
    const Type& element = type.parts[0];
    const auto* list = value.get_if<List>();
    const auto* packed = type.is_for_bindings ? value.get_if<Packed>() : nullptr;
    const bool is_list = list != nullptr || packed != nullptr;
    const std::size_t count = list != nullptr ? list->size() : is_list ? packed->size() : 0;
    if (type.kind == Kind::array && (!is_list || count != type.size)) {
      return unexpected_value(fmt::format("an array of {}", type.size), value);
    }
    // Bytes stand for numbers only where those are bytes too.
    const bool is_bytes = packed != nullptr && packed->element == Packed::Element::bytes;
    if (!is_list || (is_bytes && element_of(element) != Packed::Element::u8)) {
      return unexpected_value("an array", value);
    }
    if (type.kind == Kind::vector) {
      if (Status status = write_length(type.parts[1], count, out_); !status) return status;
    }
    if (packed != nullptr && (is_bytes || packed->element == element_of(element))) {
      out_.write(packed->data.view().first(count * packed->width()));
      return {};
    }
    for (std::size_t index = 0; index < count; ++index) {
      Status status =
          list != nullptr ? write(element, (*list)[index]) : write(element, (*packed)[index]);
      if (!status) return detail::in_element(std::move(status), nullptr, index);
    }
    return {};
  }

  /// From entries, or from a list of pairs.
  Status write_map(const Type& type, const DynamicValue& value) {
    const auto* entries = value.get_if<Entries>();
    const auto* pairs = value.get_if<List>();
    if (entries == nullptr && pairs == nullptr) return unexpected_value("an object", value);
    const std::size_t count = entries != nullptr ? entries->size() : pairs->size();
    if (Status status = write_length(type.parts[2], count, out_); !status) return status;
    std::set<std::string> keys;
    const auto write_entry = [&](const DynamicValue& key, const DynamicValue& mapped) -> Status {
      const std::size_t start = out_.size();
      if (Status status = write(type.parts[0], key); !status) return status;
      if (!keys.emplace(as_text(out_.view().subspan(start))).second) {
        return misfit("the map already has this key");
      }
      return write(type.parts[1], mapped);
    };
    for (std::size_t index = 0; index < count; ++index) {
      if (entries != nullptr) {
        const auto& [key, mapped] = (*entries)[index];
        Status status =
            write_entry(type.is_for_bindings ? key : as_key(type.parts[0], key), mapped);
        if (status) continue;
        const auto* name = key.get_if<std::string>();
        if (name == nullptr) return detail::in_element(std::move(status), nullptr, index);
        return detail::in_field(std::move(status), nullptr, shortened(*name, 40), index);
      }
      const auto* pair = (*pairs)[index].get_if<List>();
      Status status = pair != nullptr && pair->size() == 2
                          ? write_entry(pair->front(), pair->back())
                          : unexpected_value("an array of a key and its value", (*pairs)[index]);
      if (!status) return detail::in_element(std::move(status), nullptr, index);
    }
    return {};
  }

  Status write_optional(const Type& type, const DynamicValue& value) {
    const bool flag = value.is_null() != (type.kind == Kind::optional);
    if (Status status = codecs::boolean.encode(flag, out_); !status || value.is_null())
      return status;
    const Type& inner = type.parts[0];
    if (!inner.is_nullable()) return write(inner, value);
    const auto* boxed = value.get_if<List>();
    if (boxed != nullptr && boxed->size() == 1) return write(inner, boxed->front());
    return unexpected_value("null, or an array of one value", value);
  }

  Status write_case(const Type& type, const DynamicValue& value) {
    const auto* entries = value.get_if<Entries>();
    const bool is_one = entries != nullptr && entries->size() == 1;
    const auto* key = is_one ? entries->front().key.get_if<std::string>() : nullptr;
    const auto chosen = std::ranges::find_if(type.parts, [&](const Type& each) {
      return key != nullptr && (*key == each.label || *key == std::to_string(each.tag));
    });
    if (chosen == type.parts.end()) {
      const std::string wanted = "one of the keys " + labels_text(type);
      return is_one ? unexpected_value(wanted, entries->front().key)
                    : unexpected_value("an object with just " + wanted, value);
    }
    Status status = codecs::u8.encode(chosen->tag, out_);
    if (status) status = write(*chosen, entries->front().value);
    return status ? status : detail::in_field(status, nullptr, shortened(chosen->label), 0);
  }

  /// The value of each member, or null where none is given.
  static Result<std::vector<const DynamicValue*>> find_members(const Type& type,
                                                               const DynamicValue& value) {
    const std::size_t count = type.parts.size();
    std::vector<const DynamicValue*> members(count);
    if (!type.is_keyed) {
      const auto* list = value.get_if<List>();
      if (list == nullptr || list->size() != count) {
        return unexpected_value(fmt::format("an array of {}", count), value);
      }
      std::ranges::transform(*list, members.begin(),
                             [](const DynamicValue& item) { return &item; });
      return members;
    }
    const auto* entries = value.get_if<Entries>();
    if (entries == nullptr) return unexpected_value("an object", value);
    std::size_t index = 0;
    for (const auto& [key, given] : *entries) {
      const auto* name = key.get_if<std::string>();
      if (name == nullptr) return unexpected_value("the name of a member", key);
      // Keys mostly come in order, so the search goes on from the last one.
      std::size_t tried = 0;
      for (; tried < count && *name != key_of(type.parts[index], index); ++tried) {
        index = (index + 1) % count;
      }
      if (tried == count) {
        return misfit(fmt::format("there is no member {:?}; there are: {}", shortened(*name, 40),
                                  labels_text(type)));
      }
      if (std::exchange(members[index], &given) != nullptr) {
        return misfit(fmt::format("the member {:?} is given twice", shortened(*name, 40)));
      }
    }
    return members;
  }

  Status write_members(const Type& type, const DynamicValue& value) {
    const Result<std::vector<const DynamicValue*>> members = find_members(type, value);
    if (!members) return members.status();
    for (std::size_t index = 0; index < members->size(); ++index) {
      const Type& member = type.parts[index];
      const DynamicValue* given = (*members)[index];
      Status status;
      if (given != nullptr) {
        status = write(member, *given);
      } else if (member.content().kind == Kind::optional) {
        status = write(member, {});
      } else {
        status = misfit("the member is missing, and is not optional");
      }
      if (!status)
        return detail::in_field(std::move(status), nullptr, shortened(member.label), index);
    }
    return {};
  }

  Status write_wrapped(const Type& type, const DynamicValue& value, bool is_bare) {
    Writer body;
    if (Status status = Encoder{body, build_table_}.write(type.parts[0], value, true); !status) {
      return status;
    }
    if (type.kind == Kind::lz4) return codecs::lz4(codecs::bytes_view).encode(body.view(), out_);
    if (type.kind == Kind::zstd) return codecs::zstd(codecs::bytes_view).encode(body.view(), out_);
    if (type.kind == Kind::framed) {
      return write_length(type.parts[1], body.size(), out_).transform([&] {
        out_.write(body.view());
      });
    }
    constexpr auto checksummed = codecs::checksummed(codecs::bytes_view);
    return is_bare ? checksummed.encode_bare(body.view(), out_)
                   : checksummed.encode(body.view(), out_);
  }

  Writer& out_;
  const DynamicCodec::TableBuilder& build_table_;
};

}  // namespace

Status encode_value(const Type& type, const DynamicValue& value, bool is_bare, Writer& out,
                    const DynamicCodec::TableBuilder& build_table) {
  return Encoder{out, build_table}.write(type, value, is_bare);
}

}  // namespace towpath::types
