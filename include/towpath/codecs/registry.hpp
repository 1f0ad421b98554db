#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <towpath/codecs/any.hpp>
#include <towpath/codecs/defaults.hpp>
#include <towpath/codecs/frames.hpp>
#include <utility>
#include <vector>

namespace towpath {

namespace detail {

/// Throws unless `name` can be added to `names`.
void check_layer_name(std::string_view name, const std::vector<std::string>& names);
/// Where each layer of `stack` is in `names`, innermost first. Throws if one is not there.
std::vector<std::size_t> find_layers(std::string_view stack, const std::vector<std::string>& names);

}  // namespace detail

/// Builds a codec of `T` from a name in a configuration, such as "framed|checksummed|zstd". It
/// knows `framed`, `framed32`, `checksummed`, `lz4` and `zstd`, and whatever is added. Threads may
/// share one that is no longer added to. The codecs it builds do not depend on it.
template <typename T>
class CodecRegistry {
 public:
  using Any = AnyCodec<Held<T>>;
  /// Wraps a codec in one more layer.
  using Layer = std::function<Any(Any inner)>;

  CodecRegistry() {
    add("framed", [](const Any& inner) { return codecs::framed(inner); });
    add("framed32", [](const Any& inner) { return codecs::framed(inner, codecs::u32); });
    add("checksummed", [](const Any& inner) { return codecs::checksummed(inner); });
    add("lz4", [](const Any& inner) { return codecs::lz4(inner); });
    add("zstd", [](const Any& inner) { return codecs::zstd(inner); });
  }

  /// Throws if the name is taken, or is not made of letters, digits and `_-.:`.
  void add(std::string name, Layer layer) {
    detail::check_layer_name(name, names_);
    names_.reserve(names_.size() + 1);  // so that the two lists grow together or not at all
    layers_.push_back(std::move(layer));
    names_.push_back(std::move(name));
  }

  /// `base` inside the layers of `stack`, outermost first: "framed|zstd" is `framed(zstd(base))`,
  /// and "" is `base`. Spaces around a name do not count. Throws for an unknown name, listing those
  /// there are, and for more than 16 layers.
  [[nodiscard]] Any build(std::string_view stack, Any base = codec_for<T>()) const {
    for (const std::size_t index : detail::find_layers(stack, names_)) base = layers_[index](base);
    return base;
  }

 private:
  std::vector<std::string> names_;
  std::vector<Layer> layers_;
};

}  // namespace towpath
