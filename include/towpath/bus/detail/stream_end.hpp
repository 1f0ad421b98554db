#pragma once

#include <memory>
#include <optional>
#include <towpath/bus/headers.hpp>
#include <towpath/codecs/detail/message.hpp>
#include <towpath/runtime/detail/signal.hpp>

// One end of a call's streams without their types, and what calls and streams share.

namespace towpath::detail {

class StreamEnd;

Status send_item(const std::shared_ptr<StreamEnd>& stream, const Encoded& item, const Wait& wait);
Future<void> send_item_async(std::shared_ptr<StreamEnd> end, const Encoded& item, const Wait& wait);
void close_stream(StreamEnd& end);
/// Does not wait; `signal_of` is notified when there may be an answer.
std::optional<Result<SharedBytes>> take_item(StreamEnd& end);
/// The same if an item is there. Reusing `item` spares counting references to its batch.
[[nodiscard]] bool take_item_into(StreamEnd& end, SharedBytes& item);
/// Undoes `take_item`.
void put_item_back(StreamEnd& end, SharedBytes item);
[[nodiscard]] const std::shared_ptr<Signal>& signal_of(const StreamEnd& end) noexcept;
[[nodiscard]] const DecodeLimits& limits_of(const StreamEnd& end) noexcept;
[[nodiscard]] bool has_ended(const StreamEnd& end);
[[nodiscard]] Headers reply_headers_of(const StreamEnd& end);

/// As `await_async`, for an attempt that takes a value out of a queue. Dropping the future
/// withdraws it, and a value that nobody saw goes to `give_back`.
template <typename V, typename Attempt>
Future<V> take_async(std::shared_ptr<Signal> signal, const Wait& wait, Attempt attempt,
                     Function<void(V&&)> give_back) {
  FutureState<V>* const state = new ReturnableState<V>{std::move(give_back)};
  Future<V> future = adopt(state);
  auto resolves = [state, attempt = std::move(attempt)] {
    if (state->cancel_requested()) return false;
    auto answer = attempt();
    if (answer) state->resolve(std::move(*answer));
    return answer.has_value();
  };
  if (!resolves()) retry_async(std::move(signal), wait, FutureRef{state}, std::move(resolves));
  return future;
}

/// A message that has arrived. `owner` is null if a value must copy what it keeps.
struct Received {
  ByteView bytes;
  const std::shared_ptr<const void>& owner;
  const DecodeLimits& limits;
};

/// What a codec throws becomes the error.
template <Codec C>
Result<typename C::value_type> decode_whole(const C& codec, const Received& message) {
  return capture([&]() -> Result<typename C::value_type> {
    std::optional<typename C::value_type> value;
    Status decoded = decode_message(codec, message.bytes, message.owner, message.limits, value);
    if (!decoded) return std::move(decoded).error();
    return Result<typename C::value_type>{std::in_place, std::move(*value)};
  });
}

}  // namespace towpath::detail
