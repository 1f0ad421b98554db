#pragma once

// Included by the headers that towpath_add_schemas generates; include those instead.

#include <flatbuffers/flatbuffers.h>

#include <concepts>
#include <cstdint>
#include <span>
#include <towpath/codecs/codec.hpp>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/detail/tables.hpp>
#include <towpath/codecs/flat.hpp>
#include <type_traits>

namespace towpath::detail {

struct OpenBuilder : flatbuffers::FlatBufferBuilder {
  /// What a table that has not been finished must be aligned to.
  [[nodiscard]] std::size_t alignment() const noexcept { return minalign_; }
  /// Pads for `lead` more bytes in one store, where `Finish` would go byte by byte.
  void pad_for(std::size_t lead) {
    constexpr std::size_t most = 8;
    const std::size_t padding = -(lead + GetSize()) & (minalign_ - 1);
    if (padding > most) return;
    buf_.ensure_space(most);
    std::memset(buf_.make_space(padding) + padding - most, 0, most);
  }
};

struct ScratchBuilder final : Scratch {
  std::size_t reset() noexcept override {
    const std::size_t used = builder.GetSize();
    builder.Clear();
    // A callback may have changed these, and the next one must not inherit that.
    builder.ForceDefaults(false);
    builder.DedupVtables(true);
    return used;
  }
  OpenBuilder builder;
};

template <typename V, typename T>
concept BuildsTable = requires(V&& build, flatbuffers::FlatBufferBuilder& builder) {
  { build(builder) } -> std::same_as<flatbuffers::Offset<T>>;
};
template <typename V, typename T>
concept Buildable =
    std::same_as<std::remove_cvref_t<V>, typename T::NativeTableType> || BuildsTable<V, T>;

inline ByteView finished_bytes(ByteView bytes) noexcept { return bytes; }
inline ByteView finished_bytes(std::span<const std::uint8_t> bytes) noexcept {
  return std::as_bytes(bytes);
}
inline ByteView finished_bytes(const flatbuffers::DetachedBuffer& buffer) noexcept {
  return std::as_bytes(std::span{buffer.data(), buffer.size()});
}
// A template, because a builder converts from a number and would make any number a buffer.
template <std::same_as<flatbuffers::FlatBufferBuilder> Builder>
ByteView finished_bytes(const Builder& builder) noexcept {
  return std::as_bytes(std::span{builder.GetCurrentBufferPointer(), builder.GetSize()});
}

template <typename V, typename T>
concept TableSource = std::same_as<std::remove_cvref_t<V>, Flat<T>> || Buildable<V, T> ||
                      requires(V&& value) { finished_bytes(value); };

template <typename T>
class TableCodec {
  using Info = TableInfo<T>;
  static constexpr bool has_identifier = Info::identifier != nullptr;

 public:
  using value_type = Flat<T>;
  static constexpr std::size_t min_size = size_prefix_bytes;

  template <TableSource<T> V>
  [[gnu::always_inline]] Status encode(V&& value, Writer& out) const {
    if constexpr (Buildable<V, T>) {
      const Borrowed<ScratchBuilder> scratch;
      const flatbuffers::Offset<T> root = build(value, scratch->builder);
      if (root.IsNull()) return no_table(T::GetFullyQualifiedName());
      finish_into(scratch->builder, root, out);
    } else if constexpr (is_flat<V>) {
      if (!value) return no_table(T::GetFullyQualifiedName());
      if (value.is_size_prefixed()) {
        out.write(value.bytes().view());
      } else {
        write_with_prefix(value.bytes().view(), has_identifier, Info::alignment, out);
      }
    } else {
      if (Status status = check_finished(finished_bytes(value)); !status) return status;
      write_with_prefix(finished_bytes(value), has_identifier, Info::alignment, out);
    }
    return {};
  }

  template <TableSource<T> V>
  Status encode_bare(V&& value, Writer& out) const {
    MessageBuffer scratch;
    const Result<Encoded> encoded = encode_record(value, scratch);
    if (encoded) out.write(encoded->bytes);
    return encoded.status();
  }

  template <TableSource<T> V>
  [[gnu::always_inline]] Result<Encoded> encode_record(V&& value, MessageBuffer& scratch) const {
    if constexpr (Buildable<V, T>) {
      OpenBuilder& builder = scratch.borrow<ScratchBuilder>().builder;
      const flatbuffers::Offset<T> root = build(value, builder);
      if (root.IsNull()) return no_table(T::GetFullyQualifiedName()).error();
      builder.pad_for((has_identifier ? 2 : 1) * sizeof(flatbuffers::uoffset_t));
      builder.Finish(root, Info::identifier);
      return Encoded{finished_bytes<flatbuffers::FlatBufferBuilder>(builder)};
    } else if constexpr (is_flat<V>) {
      if (!value) return no_table(T::GetFullyQualifiedName()).error();
      if (!value.is_size_prefixed()) return Encoded{value.bytes().view(), &value.bytes()};
      Writer& out = scratch.borrow<ScratchWriter>().writer;
      write_without_prefix(value.bytes().view(), has_identifier, out);
      return Encoded{out.view()};
    } else {
      const ByteView bytes = finished_bytes(value);
      if (Status status = check_finished(bytes); !status) return std::move(status).error();
      if constexpr (std::same_as<std::remove_cvref_t<V>, SharedBytes>) {
        if (value.owner()) return Encoded{bytes, &value};
      }
      return Encoded{bytes};
    }
  }

  Status decode_into(Reader& in, Flat<T>& into) const {
    if (!fill(in, size_prefix_bytes)) [[unlikely]] {
      return shortfall(in, size_prefix_bytes);
    }
    const std::uint64_t size =
        std::uint64_t{load_little<std::uint32_t>(in.unread().data())} + size_prefix_bytes;
    if (!has_claimed(in, size, 1)) [[unlikely]] {
      return bad_claim(in, size, 1);
    }
    return take(in, static_cast<std::size_t>(size), true, into);
  }
  Result<Flat<T>> decode(Reader& in) const { return decode_fresh(*this, in); }
  Status decode_bare(Reader& in, Flat<T>& into) const {
    return take(in, in.unread().size(), false, into);
  }
  template <std::same_as<SharedBytes> Shared>
  [[gnu::always_inline]] bool load_shared(const Shared& bytes, const DecodeLimits& limits,
                                          Flat<T>& into) const {
    if (!bytes.owner() || !is_aligned(bytes.data(), Info::alignment) ||
        bytes.size() > limits.max_bytes || bytes.size() < size_prefix_bytes ||
        load_little<std::uint32_t>(bytes.data()) != bytes.size() - size_prefix_bytes ||
        !verify(bytes.view(), true, limits)) {
      return false;
    }
    into.bytes_.assign(bytes.owner(), bytes.view());
    into.is_size_prefixed_ = true;
    return true;
  }
  [[gnu::always_inline]] Status decode_record(ByteView bytes,
                                              const std::shared_ptr<const void>& owner,
                                              const DecodeLimits& limits, Flat<T>& into) const {
    return adopt(bytes, owner ? &owner : nullptr, false, limits, 0, into);
  }

  WireType describe() const {
    static const WireType type = table_type(T::GetFullyQualifiedName(), Info::schema);
    return type;
  }

 private:
  template <typename V>
  static constexpr bool is_flat = std::same_as<std::remove_cvref_t<V>, Flat<T>>;

  template <typename V>
  [[gnu::always_inline]] static flatbuffers::Offset<T> build(
      V& value, flatbuffers::FlatBufferBuilder& builder) {
    if constexpr (BuildsTable<V&, T>) {
      return value(builder);
    } else {
      return T::Pack(builder, &value);
    }
  }

  /// What `FinishSizePrefixed` and a copy would write, without first writing it to the builder.
  [[gnu::always_inline]] static void finish_into(const OpenBuilder& builder,
                                                 flatbuffers::Offset<T> root, Writer& out) {
    constexpr std::size_t word = sizeof(flatbuffers::uoffset_t);
    constexpr std::size_t lead = has_identifier ? 3 * word : 2 * word;
    const std::size_t built = builder.GetSize();
    const std::size_t padding = -(lead + built) & (builder.alignment() - 1);
    const std::size_t size = lead + padding + built;
    std::byte* to = out.reserve(size);
    to = store_little(static_cast<std::uint32_t>(size - word), to);
    to = store_little(static_cast<std::uint32_t>(size - word - root.o), to);
    if constexpr (has_identifier) to = copy_bytes(as_bytes({Info::identifier, word}), to);
    store_little(std::uint32_t{0}, to);  // a table is at least this long
    if (padding > word) std::memset(to, 0, padding);
    std::memcpy(to + padding, builder.GetCurrentBufferPointer(), built);
    out.commit(to + padding + built);
  }

  [[gnu::always_inline]] static bool verify(ByteView buffer, bool is_size_prefixed,
                                            const DecodeLimits& limits) {
    if (buffer.size() > max_table_bytes) return false;
    flatbuffers::Verifier verifier{reinterpret_cast<const std::uint8_t*>(buffer.data()),
                                   buffer.size(), limits.max_depth, limits.max_tables};
    const bool is_sound =
        is_size_prefixed ? verifier.template VerifySizePrefixedBuffer<T>(Info::required_identifier)
                         : verifier.template VerifyBuffer<T>(Info::required_identifier);
    if constexpr (Info::alignment > scalar_alignment) {
      // Never destroyed: a pool may still be decoding at exit.
      static const auto* const structs =
          new std::shared_ptr{find_wide_structs(TableCodec{}.describe())};
      return is_sound && are_aligned(**structs, buffer, is_size_prefixed);
    } else {
      return is_sound;
    }
  }

  static Status take(Reader& in, std::size_t size, bool is_size_prefixed, Flat<T>& into) {
    const std::uint64_t offset = in.offset();
    return adopt(advance(in, size), ReaderAccess::window(in).owner, is_size_prefixed, in.limits(),
                 offset, into);
  }

  [[gnu::always_inline]] static Status adopt(ByteView bytes,
                                             const std::shared_ptr<const void>* owner,
                                             bool is_size_prefixed, const DecodeLimits& limits,
                                             std::uint64_t offset, Flat<T>& into) {
    // The verifier measures alignment from the buffer's start, and trusts that to be aligned.
    if (owner != nullptr && is_aligned(bytes.data(), Info::alignment)) [[likely]] {
      into.bytes_.assign(*owner, bytes);
    } else {
      into.bytes_ = aligned_copy(bytes, Info::alignment);
      bytes = into.bytes_.view();
    }
    into.is_size_prefixed_ = is_size_prefixed;
    if (verify(bytes, is_size_prefixed, limits)) [[likely]] {
      return {};
    }
    const SharedBytes refused = std::move(into.bytes_);
    return bad_table(kind(), refused.view(), is_size_prefixed, limits, offset);
  }

  // The sender's own data: how much is too much is for each receiver to say.
  static Status check_finished(ByteView bytes) {
    constexpr DecodeLimits limits{.max_depth = 1024, .max_tables = max_table_bytes};
    SharedBytes copy;
    // The verifier reads nothing wider than an offset.
    if (!is_aligned(bytes.data(), sizeof(flatbuffers::uoffset_t))) {
      copy = aligned_copy(bytes, Info::alignment);
      bytes = copy.view();
    }
    return verify(bytes, false, limits) ? Status{} : bad_table(kind(), bytes, false, limits, 0);
  }

  static bool verify_again(ByteView buffer, bool is_size_prefixed, const DecodeLimits& limits) {
    return verify(buffer, is_size_prefixed, limits);
  }
  static TableKind kind() {
    return {T::GetFullyQualifiedName(), Info::required_identifier, verify_again};
  }
};

}  // namespace towpath::detail

namespace towpath {

namespace codecs {

/// The codec of a table, and its default. It decodes to a verified `Flat<T>`, which shares input
/// that is shared and aligned, and copies any other. It encodes any of:
///   - a callback that takes a `flatbuffers::FlatBufferBuilder&` and returns the table's `Offset`,
///     without calling `Finish`; the builder is reused, so nothing is allocated;
///   - the table's object-API value, or a `Flat<T>`;
///   - a finished buffer with no size prefix (bytes, a `DetachedBuffer` or its builder), which is
///     verified first.
/// It writes a standard size-prefixed FlatBuffer, or a plain one where something else gives the
/// extent (a bus message, `framed`, `checksummed`, `lz4`, `zstd`).
template <detail::Table T>
inline constexpr detail::TableCodec<T> flatbuffer{};

}  // namespace codecs

/// A `Flat<T>` from anything that `codecs::flatbuffer<T>` encodes, such as the contents of a plain
/// FlatBuffers file. Aligned `SharedBytes` are not copied.
template <detail::Table T, detail::TableSource<T> V>
Result<Flat<T>> make_flat(V&& value, const DecodeLimits& limits = {}) {
  detail::MessageBuffer scratch;
  ByteView bytes;
  std::shared_ptr<const void> owner;
  if constexpr (std::same_as<std::remove_cvref_t<V>, Flat<T>>) {
    return Flat<T>{std::forward<V>(value)};
  } else if constexpr (detail::Buildable<V, T>) {
    const Result<detail::Encoded> built = codecs::flatbuffer<T>.encode_record(value, scratch);
    if (!built) return built.error();
    bytes = built->bytes;
  } else {
    bytes = detail::finished_bytes(value);
    if constexpr (std::same_as<std::remove_cvref_t<V>, SharedBytes>) owner = value.owner();
  }
  Flat<T> flat;
  Status status = codecs::flatbuffer<T>.decode_record(bytes, owner, limits, flat);
  if (!status) return std::move(status).error();
  return flat;
}

template <detail::Table T>
  requires requires { detail::TableInfo<T>::schema; }
struct DefaultCodec<Flat<T>> : detail::DefaultIs<codecs::flatbuffer<T>> {};

}  // namespace towpath
