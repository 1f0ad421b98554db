#pragma once

#include <memory>
#include <towpath/codecs/codec.hpp>
#include <utility>

namespace towpath::detail {

/// Holds any codec of `T`, with the members by which other codecs and the bus call an `AnyCodec`.
template <typename T>
class ErasedCodec {
 public:
  Status encode_bare(const T& value, Writer& out) const { return codec_->encode(value, out, true); }
  Status decode_into(Reader& in, Slot<T>& into) const { return codec_->decode(in, into, false); }
  Status decode_bare(Reader& in, Slot<T>& into) const { return codec_->decode(in, into, true); }
  WireType describe() const { return codec_->describe(); }

 protected:
  template <typename C>
  ErasedCodec(std::in_place_t /*tag*/, C codec)
      : codec_{std::make_shared<const Model<C>>(std::move(codec))} {}
  Status encode_whole(const T& value, Writer& out) const {
    return codec_->encode(value, out, false);
  }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual Status encode(const T& value, Writer& out, bool is_bare) const = 0;
    virtual Status decode(Reader& in, Slot<T>& into, bool is_bare) const = 0;
    virtual WireType describe() const = 0;
  };

  template <Codec C>
  struct Model final : Interface {
    explicit Model(C held) : codec{std::move(held)} {}
    Status encode(const T& value, Writer& out, bool is_bare) const override {
      return is_bare ? write_bare(codec, value, out) : codec.encode(value, out);
    }
    Status decode(Reader& in, Slot<T>& into, bool is_bare) const override {
      return is_bare ? read_bare(codec, in, into) : read(codec, in, into);
    }
    WireType describe() const override { return detail::describe(codec); }

    C codec;
  };

  std::shared_ptr<const Interface> codec_;
};

}  // namespace towpath::detail
