#pragma once

#include <concepts>
#include <memory>
#include <towpath/codecs/codec.hpp>
#include <utility>

namespace towpath {

/// Any codec of `T`, chosen at run time, at the cost of a virtual call. Its bytes and shape are
/// those of the codec it holds. Copies share that codec, and any thread may use them.
template <typename T>
class AnyCodec {
 public:
  using value_type = T;

  // Not constrained by Codec: asking whether a wrapper of an AnyCodec can be copied comes back
  // here.
  template <typename C>
    requires(!std::same_as<C, AnyCodec> && std::same_as<typename C::value_type, T> &&
             requires(const C& held, Reader& in) { held.decode(in); })
  AnyCodec(C codec) : codec_{std::make_shared<const Model<C>>(std::move(codec))} {}

  // No move, so there is no empty state.
  AnyCodec(const AnyCodec&) = default;
  AnyCodec& operator=(const AnyCodec&) = default;
  ~AnyCodec() = default;

  Status encode(const T& value, Writer& out) const { return codec_->encode(value, out, false); }
  Result<T> decode(Reader& in) const { return detail::decode_fresh(*this, in); }

  // How other codecs and the bus call it.
  Status encode_bare(const T& value, Writer& out) const { return codec_->encode(value, out, true); }
  Status decode_into(Reader& in, detail::Slot<T>& into) const {
    return codec_->decode(in, into, false);
  }
  Status decode_bare(Reader& in, detail::Slot<T>& into) const {
    return codec_->decode(in, into, true);
  }
  WireType describe() const { return codec_->describe(); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual Status encode(const T& value, Writer& out, bool is_bare) const = 0;
    virtual Status decode(Reader& in, detail::Slot<T>& into, bool is_bare) const = 0;
    virtual WireType describe() const = 0;
  };

  template <Codec C>
  struct Model final : Interface {
    explicit Model(C held) : codec{std::move(held)} {}
    Status encode(const T& value, Writer& out, bool is_bare) const override {
      return is_bare ? detail::write_bare(codec, value, out) : codec.encode(value, out);
    }
    Status decode(Reader& in, detail::Slot<T>& into, bool is_bare) const override {
      return is_bare ? detail::read_bare(codec, in, into) : detail::read(codec, in, into);
    }
    WireType describe() const override { return detail::describe(codec); }

    C codec;
  };

  std::shared_ptr<const Interface> codec_;
};

template <Codec C>
AnyCodec(C) -> AnyCodec<typename C::value_type>;

}  // namespace towpath
