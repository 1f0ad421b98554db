#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <towpath/bus/buffer.hpp>
#include <towpath/bus/bus_options.hpp>
#include <towpath/bus/calls/client.hpp>
#include <towpath/bus/calls/server.hpp>
#include <towpath/bus/keyring.hpp>
#include <towpath/bus/publisher.hpp>
#include <towpath/bus/stats.hpp>
#include <towpath/bus/subscription.hpp>
#include <towpath/core/result.hpp>
#include <utility>
#include <vector>

namespace towpath {

/// One process's place on the network. It may listen and connect any number of times; who listens
/// has no bearing on who publishes. Messages travel within one bus, between linked ones, and
/// through relays.
///
/// Any thread may use it. Its handles may outlive it, and then say `closed`. A mistake in set-up
/// throws `Exception`. In a forked child, an inherited bus and its handles only give errors.
///
/// Addresses are `tcp://host:port`, `ipc://path` and `inproc://name`. Names are up to 255 bytes of
/// dotted, non-empty segments, without white space, control characters, `*` or `>`.
///
/// Each way to make a handle has two forms: with the default codecs of its types, or with codecs
/// given after the name. A plain struct has a default codec. To keep a handle that has another as a
/// class member, see `HandleCodec`. In their types, `detail::Checked<C, ...>` and
/// `detail::CheckedFor<C, ...>` are just `C`.
class Bus {
 public:
  /// Starts the bus's I/O thread. It has no links until `listen` or `connect`.
  Bus();
  explicit Bus(BusOptions options);
  /// `close`, waiting for peers at most `linger`. What is left goes to the hooks.
  ~Bus();
  /// A moved-from bus can only be destroyed or assigned to.
  Bus(Bus&& other) noexcept;
  Bus& operator=(Bus&& other) noexcept;

  /// Returns the address with the port it got, for port 0. Beyond loopback, ipc and inproc it needs
  /// keys or `allow_plaintext`.
  std::string listen(std::string_view address);
  /// Returns at once. The bus keeps connecting, and reconnecting, until `disconnect`.
  void connect(std::string_view address, const ConnectOptions& options = {});
  /// The same to every address of a host name, as that changes: for a service with replicas.
  void connect_all(std::string_view address, const ConnectOptions& options = {});
  /// Undoes a `listen` or a `connect`. Peers that have no other link are told goodbye, and what
  /// they and this bus had not settled goes to another member or is reported. `wait` limits the
  /// wait for them to confirm; the address is given up either way.
  Status disconnect(std::string_view address, const Wait& wait = {});
  /// Waits until `count` other buses have sessions with this one. Topics and calls need no such
  /// wait. If the last attempt to connect failed, running out of time gives that error instead,
  /// `unreachable` or `refused`.
  Status wait_for_peers(std::size_t count = 1, const Wait& wait = {}) const;

  /// For admitting, revoking and changing keys while the bus runs.
  [[nodiscard]] Keyring keyring() const { return Keyring{engine_}; }

  /// Memory for one message, to fill in place. It never waits. Throws `limit_exceeded` for more
  /// than `max_message_bytes`, and `closed` once the bus is.
  [[nodiscard]] Buffer borrow(std::size_t size) const;

  /// Sends on `topic`, which may have other publishers too.
  template <typename T>
  [[nodiscard]] Publisher<T> publisher(std::string_view topic, PublisherOptions options = {}) {
    return publisher<T>(topic, codec_for<T>(), std::move(options));
  }
  template <typename T, typename C>
  [[nodiscard]] Publisher<T, detail::Checked<C, Held<T>>> publisher(std::string_view topic, C codec,
                                                                    PublisherOptions options = {}) {
    detail::Checked<C, Held<T>> checked = std::move(codec);
    auto publishing = std::make_shared<detail::RawPublisher>(engine_, topic, wire_type(checked),
                                                             std::move(options));
    return detail::Access::make<Publisher<T, decltype(checked)>>(std::move(publishing),
                                                                 std::move(checked));
  }

  /// Receives from the topics that match `pattern`, in which `*` stands for one segment and a final
  /// `>` for one or more. A publisher whose type this one cannot read is not matched, and both
  /// buses raise `type_mismatch`.
  template <typename T>
  [[nodiscard]] Subscription<T> subscribe(std::string_view pattern,
                                          SubscriptionOptions options = {}) {
    return subscribe<T>(pattern, codec_for<T>(), std::move(options));
  }
  template <typename T, typename C>
  [[nodiscard]] Subscription<T, detail::Checked<C, Held<T>>> subscribe(
      std::string_view pattern, C codec, SubscriptionOptions options = {}) {
    return subscription<T, detail::Checked<C, Held<T>>>(pattern, std::move(codec),
                                                        std::move(options), false);
  }

  /// A subscription that only watches. It drops the oldest when behind, and to a publisher it is
  /// neither a destination nor a subscriber.
  template <typename T>
  [[nodiscard]] Subscription<T> tap(std::string_view pattern, SubscriptionOptions options = {}) {
    return tap<T>(pattern, codec_for<T>(), std::move(options));
  }
  template <typename T, typename C>
  [[nodiscard]] Subscription<T, detail::Checked<C, Held<T>>> tap(std::string_view pattern, C codec,
                                                                 SubscriptionOptions options = {}) {
    return subscription<T, detail::Checked<C, Held<T>>>(pattern, std::move(codec),
                                                        std::move(options), true);
  }

  /// Calls `method` at any linked bus that offers it, or this one. Either type may be `Streamed`.
  /// A server whose types do not fit is passed over, and both buses raise `type_mismatch`.
  template <typename Request, typename Reply>
  [[nodiscard]] Client<Request, Reply> client(std::string_view method,
                                              const ClientOptions& options = {}) {
    return client<Request, Reply>(method, codec_for<detail::Single<Request>>(),
                                  codec_for<detail::Single<Reply>>(), options);
  }
  template <typename Request, typename Reply, typename RequestCodec, typename ReplyCodec>
  [[nodiscard]] Client<Request, Reply, detail::CheckedFor<RequestCodec, Request>,
                       detail::CheckedFor<ReplyCodec, Reply>>
  client(std::string_view method, RequestCodec request, ReplyCodec reply,
         const ClientOptions& options = {}) {
    detail::CheckedFor<RequestCodec, Request> of_request = std::move(request);
    detail::CheckedFor<ReplyCodec, Reply> of_reply = std::move(reply);
    return detail::Access::make<Client<Request, Reply, decltype(of_request), decltype(of_reply)>>(
        engine_, method, std::move(of_request), std::move(of_reply), options);
  }

  /// Offers `method` while the result lives, and runs `handler` on `executor` for each call, on
  /// several threads at once. A call that was stopped while queued never starts.
  ///
  /// The handler takes the request, or a `StreamReceiver` if that is `Streamed`; then a
  /// `StreamSender` if the reply is `Streamed`; then, if it likes, a `const CallContext&`. All stay
  /// valid until the call is answered. It returns the reply, or nothing for a stream; or a
  /// `Result`, `Future` or `Task` of that, which is cancelled if the call is stopped. What it
  /// throws fails the call. The reply is encoded after it returns, so it must not refer to the
  /// handler's locals.
  template <typename Request, typename Reply, typename Handler>
  [[nodiscard]] Server serve(std::string_view method, AnyExecutor executor, Handler handler,
                             const ServerOptions& options = {}) {
    return serve<Request, Reply>(method, codec_for<detail::Single<Request>>(),
                                 codec_for<detail::Single<Reply>>(), std::move(executor),
                                 std::move(handler), options);
  }
  template <typename Request, typename Reply, typename RequestCodec, typename ReplyCodec,
            typename Handler>
  [[nodiscard]] Server serve(std::string_view method, RequestCodec request, ReplyCodec reply,
                             AnyExecutor executor, Handler handler,
                             const ServerOptions& options = {}) {
    detail::CheckedFor<RequestCodec, Request> of_request = std::move(request);
    detail::CheckedFor<ReplyCodec, Reply> of_reply = std::move(reply);
    MethodType type = detail::method_type<Request, Reply>(of_request, of_reply);
    return detail::Access::make<Server>(std::make_shared<detail::RawServer>(
        engine_, method, std::move(type), options, std::move(executor),
        detail::call_handler<Request, Reply>(std::move(of_request), std::move(of_reply),
                                             std::move(handler))));
  }

  /// Offers `method` as a channel of open calls, to be answered later from any thread.
  template <typename Request, typename Reply>
  [[nodiscard]] Acceptor<Request, Reply> accept(std::string_view method,
                                                const ServerOptions& options = {}) {
    return accept<Request, Reply>(method, codec_for<detail::Single<Request>>(),
                                  codec_for<detail::Single<Reply>>(), options);
  }
  template <typename Request, typename Reply, typename RequestCodec, typename ReplyCodec>
  [[nodiscard]] Acceptor<Request, Reply, detail::CheckedFor<RequestCodec, Request>,
                         detail::CheckedFor<ReplyCodec, Reply>>
  accept(std::string_view method, RequestCodec request, ReplyCodec reply,
         const ServerOptions& options = {}) {
    detail::CheckedFor<RequestCodec, Request> of_request = std::move(request);
    detail::CheckedFor<ReplyCodec, Reply> of_reply = std::move(reply);
    auto serving = std::make_shared<detail::RawServer>(
        engine_, method, detail::method_type<Request, Reply>(of_request, of_reply), options,
        std::nullopt, nullptr);
    return detail::Access::make<Acceptor<Request, Reply, decltype(of_request), decltype(of_reply)>>(
        std::move(serving), std::move(of_request), std::move(of_reply));
  }

  /// This bus's handles and peers, as they are now.
  [[nodiscard]] Stats stats() const;
  /// Asks every peer for its `stats`, first waiting for a peer if there is none. Those at which
  /// this bus lacks the right are left out, or give `refused` if there are no others.
  Result<std::vector<Stats>> peer_stats(const Wait& wait = {}) const;
  /// Has every peer's publishers whose topics match `pattern` `forget_group`, waiting as
  /// `peer_stats` does. There is an answer from each that knew the group.
  Result<std::vector<Forgotten>> forget_group(std::string_view pattern, std::string_view group,
                                              const Wait& wait = {}) const;

  /// Leaves subscriptions, lets running handlers return, flushes publishers, says goodbye and waits
  /// for the peers to confirm it. The bus is closed when this returns, whatever the result:
  /// `undelivered` with the detail "count" if messages were left, or else `timed_out` or
  /// `cancelled` if `wait` cut it short. A later call does nothing, and does not wait for the
  /// first.
  ///
  /// A handler or a hook may call it. Deliveries that are still in hand, other than those of a loop
  /// on another thread, are waited for at most `linger`, and then count as lost.
  Status close(const Wait& wait = {});

 private:
  friend struct detail::Access;
  friend class Relay;

  template <typename T, typename C>
  Subscription<T, C> subscription(std::string_view pattern, C codec, SubscriptionOptions options,
                                  bool is_tap) {
    constexpr bool only_copies =
        std::same_as<C, detail::RunCodec<std::string>> || std::same_as<C, detail::RunCodec<Bytes>>;
    auto subscribing = std::make_shared<detail::RawSubscription>(
        engine_, pattern, wire_type(codec), std::move(options), is_tap, only_copies);
    return detail::Access::make<Subscription<T, C>>(std::move(subscribing), std::move(codec));
  }

  std::shared_ptr<detail::Engine> engine_;
};

}  // namespace towpath
