#pragma once

#include <memory>
#include <new>
#include <string_view>
#include <towpath/bus/calls/method.hpp>
#include <towpath/bus/calls/options.hpp>
#include <towpath/bus/calls/stream.hpp>
#include <towpath/runtime/future.hpp>

// A client without its types.

namespace towpath::detail {

class ClientCore;
class Engine;
class MadeCall;

template <typename Request, typename Reply, Codec RequestCodec, Codec ReplyCodec>
[[nodiscard]] MethodType method_type(const RequestCodec& request, const ReplyCodec& reply) {
  return {wire_type(request), wire_type(reply), is_streamed<Request>, is_streamed<Reply>};
}

/// Whether decoding is sure to run none of the user's code, and so may happen on the I/O thread.
template <typename C>
inline constexpr bool is_library_codec = [] {
  using T = typename C::value_type;
  if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::monostate>) {
    return std::same_as<C, decltype(codec_for<T>())>;
  } else {
    return requires { &C::decode_record; };
  }
}();

struct ArrivedReply {
  Received message;
  const SharedBytes& headers;
  Duration queue_time;
  Duration run_time;
  const std::string& server;
};

[[nodiscard]] Headers read_headers(const SharedBytes& block);

void cancel_call(MadeCall& call) noexcept;

/// The future of a call's one reply. It shares the call, so that a cancel needs no callback.
template <typename T>
class ReplyState final : public FutureState<T> {
 public:
  ReplyState() noexcept { this->start_with(FutureCore::is_remote); }

  static void* operator new(std::size_t size) { return take_slot(size); }
  static void operator delete(void* slot, std::size_t size) noexcept { return_slot(slot, size); }
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }

  /// Set, if at all, before anyone can cancel.
  std::shared_ptr<MadeCall> call;

 private:
  void on_cancelled() noexcept override {
    if (call) cancel_call(*call);
  }
};

/// Where a call's one reply goes. `resolve` gets the client's reply codec.
struct ReplySlot {
  FutureRef future = {};
  void (*resolve)(FutureCore& future, const void* codec, const ArrivedReply& reply) = nullptr;
};

/// The handles of a call with a stream. Dropping one that is still in use cancels the call.
struct OpenedStreams {
  std::shared_ptr<StreamEnd> requests;
  std::shared_ptr<StreamEnd> replies;
};

/// The copies of a `Client` share one. Its calls outlive it.
class RawClient {
 public:
  RawClient(std::shared_ptr<Engine> engine, std::string_view method, MethodType type,
            const ClientOptions& options, std::shared_ptr<const void> reply_codec,
            bool decodes_anywhere);
  ~RawClient();
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;

  /// `headers` may be null. A failed `request` becomes the call's outcome.
  void call(const Result<Encoded>& request, const Headers* headers, const Wait& wait,
            ReplySlot reply, std::shared_ptr<MadeCall>& made) const;
  /// `reply` is empty if the replies are a stream.
  [[nodiscard]] OpenedStreams open(const Result<Encoded>& request, const Headers* headers,
                                   const Wait& wait, ReplySlot reply) const;

  Result<MethodType> wait_for_server(const Wait& wait) const;
  Future<MethodType> wait_for_server_async(const Wait& wait) const;

 private:
  std::shared_ptr<ClientCore> core_;
};

}  // namespace towpath::detail
