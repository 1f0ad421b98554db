#pragma once

#include <memory>
#include <string_view>
#include <towpath/bus/bus.hpp>
#include <towpath/codecs/controlled.hpp>
#include <vector>

// Rounds without their types.

namespace towpath::detail {

template <typename F, typename T>
concept Reduces =
    requires(F& reduce, T total, T next) { total = reduce(std::move(total), std::move(next)); };

/// Throws for Stop, and for bytes that do not decode.
template <typename C>
typename C::value_type decode_data(const ControlledCodec<C>& codec, const SharedBytes& bytes) {
  Controlled<typename C::value_type> message;
  towpath::decode_into(codec, bytes, message).or_throw();
  return std::move(message).value();
}

template <typename InputCodec, typename OutputCodec>
struct RoundCodecs {
  RoundCodecs(InputCodec of_input, OutputCodec of_output)
      : input{std::move(of_input)}, output{std::move(of_output)} {}

  /// Of the method by which a worker hands in an output and gets the next input.
  [[nodiscard]] MethodType type() const { return {wire_type(output), wire_type(input)}; }
  [[nodiscard]] typename OutputCodec::value_type read_output(const SharedBytes& bytes) const {
    return decode_data(output, bytes);
  }

  ControlledCodec<InputCodec> input;
  ControlledCodec<OutputCodec> output;
};

template <typename C>
Result<SharedBytes> encode_data(const ControlledCodec<C>& codec, typename C::value_type value) {
  return towpath::encode(codec, Controlled<typename C::value_type>::data(std::move(value)))
      .transform([](Bytes bytes) { return SharedBytes{std::move(bytes)}; });
}

class Coordinating {
 public:
  Coordinating(Bus& bus, std::string_view name, const MethodType& type, std::size_t workers);
  Coordinating(Coordinating&&) noexcept;
  Coordinating& operator=(Coordinating&&) noexcept;
  ~Coordinating();

  Future<std::vector<SharedBytes>> start(Result<SharedBytes> input, const Wait& wait);
  Future<void> stop();
  /// The same, but the future fails once `wait` has ended.
  Future<void> stop(const Wait& wait);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// Turns an encoded input into an encoded output. It may throw.
using EncodedMap = Function<Result<SharedBytes>(const SharedBytes&)>;

Future<void> take_rank(Bus& bus, std::string_view name, MethodType type, std::size_t rank,
                       AnyExecutor executor, const Wait& wait, EncodedMap map);

}  // namespace towpath::detail
