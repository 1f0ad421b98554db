#include <random>
#include <towpath/bus/detail/raw_publisher.hpp>

#include "handles/topics/publisher_core.hpp"
#include "protocol/wire/header_block.hpp"
#include "protocol/wire/names.hpp"

namespace towpath::detail {
namespace {

void check_publisher(std::string_view topic, const PublisherOptions& options) {
  protocol::check_name("topic", topic).or_throw();
  for (const std::string& group : options.required_groups) {
    protocol::check_name("group", group).or_throw();
  }
  if (options.budget_bytes == 0 || options.group_timeout < Duration::zero() ||
      options.expire_after < Duration::zero() || options.compression > Compression::zstd) {
    throw Exception{Errc::invalid_argument,
                    "a publisher needs a budget_bytes of at least 1, a group_timeout and an "
                    "expire_after that are not negative, and a compression of none, lz4 or zstd"};
  }
}

std::unique_ptr<store::Store> open_store(std::string_view topic, const WireType& type,
                                         const PublisherOptions& options) {
  if (options.store.empty()) return nullptr;
  if (options.store_bytes < store::smallest_store_bytes) {
    throw Exception{Errc::invalid_argument, "a publisher's store_bytes must be at least 1 MiB"};
  }
  std::random_device device;
  std::uniform_int_distribution<std::uint64_t> any;
  return std::make_unique<store::Store>(store::open_folder(options.store, store::Access::create),
                                        store::Opening{.topic = std::string{topic},
                                                       .type = type,
                                                       .limit_bytes = options.store_bytes,
                                                       .budget_bytes = options.budget_bytes,
                                                       .keeps_last = options.keep_last,
                                                       .id = any(device),
                                                       .salt = any(device),
                                                       .lifetime = options.expire_after});
}

Future<void> failed_future(Error error) { return ready_future(Status{std::move(error)}); }

Future<void> flatten(Result<Future<void>> sent) {
  return sent ? *std::move(sent) : failed_future(sent.error());
}

Result<Outgoing> prepare(PublisherCore& core, const Encoded& message, const Headers* headers) {
  if (core.engine().is_inherited()) return Engine::inherited_error();
  return core.staging().prepare(message, headers);
}

Status send_prepared(PublisherCore& core, Outgoing& message, const Wait& wait) {
  // Once queued it cannot be taken back, so the wait for the disk has no limit.
  const std::optional<Future<void>> synced =
      message.must_sync && !message.on_synced ? std::optional{message.on_synced.emplace().future()}
                                              : std::nullopt;
  std::optional<Status> sent = core.try_send(message);
  if (!sent) sent = complete(core.sending(std::move(message)), wait);
  return *sent && synced ? synced->result() : std::move(*sent);
}

Future<void> send_prepared_async(PublisherCore& core, Outgoing& message, const Wait& wait) {
  if (std::optional<Status> sent = core.try_send(message)) return ready_future(std::move(*sent));
  if (Status room = core.staging().reserve_waiting(message.own_cost()); !room) {
    return failed_future(room.error());
  }
  message.reserved = message.own_cost();
  message.own();
  return complete_async(core.sending(std::move(message)), wait);
}

/// The outcome of `first` if that fails, and otherwise of `second`.
Future<void> both(const Future<void>& first, const Future<void>& second) {
  Promise<void> promise;
  Future<void> outcome = promise.future();
  on_cancel(promise, [first] { first.cancel(); });
  on_ready(first, [promise = std::move(promise), second](const Status& queued) mutable {
    if (!queued) return static_cast<void>(promise.set_result(queued));
    on_ready(second, [promise = std::move(promise)](const Status& synced) mutable {
      promise.set_result(synced);
    });
  });
  return outcome;
}

[[gnu::noinline]] bool try_append(Staging& staging, ByteView payload, const Headers& headers) {
  if (protocol::is_key_alone(headers)) return staging.try_append(payload, headers.key);
  const Result<std::size_t> size = protocol::header_block_size(headers);
  return size && staging.try_append(payload, headers, *size);
}

[[gnu::noinline]] Status send_slowly(PublisherCore& core, const Encoded& message,
                                     const Headers* headers, const Wait& wait) {
  Result<Outgoing> outgoing = prepare(core, message, headers);
  return outgoing ? send_prepared(core, *outgoing, wait) : outgoing.status();
}

/// Begins a wait and has `await` see it through, except in a forked child.
template <typename R, typename Begin, typename... Args>
R wait_with(R (*await)(std::unique_ptr<PublisherCore::SendAttempt>, const Wait&),
            PublisherCore& core, const Wait& wait, Begin begin, Args... args) {
  if (!core.engine().is_inherited()) return await((core.*begin)(args...), wait);
  if constexpr (std::same_as<R, Status>) {
    return Engine::inherited_error();
  } else {
    return failed_future(Engine::inherited_error());
  }
}

}  // namespace

RawPublisher::RawPublisher(std::shared_ptr<Engine> engine, std::string_view topic, WireType type,
                           PublisherOptions options) {
  check_publisher(topic, options);
  engine->require_own_process();
  std::unique_ptr<store::Store> store = open_store(topic, type, options);
  auto restored = store ? std::optional{store->take_restored()} : std::nullopt;
  const Engine::Step step{*engine};
  engine->require_room("publishers", engine->publishers().count());
  protocol::TypeRef known = engine->node().types().intern(std::move(type)).value();
  core_ =
      std::make_shared<PublisherCore>(engine, std::string{topic}, std::move(known),
                                      std::move(options), std::move(store), std::move(restored));
  engine->enlist(core_);
}

RawPublisher::~RawPublisher() {
  if (!core_->engine().is_inherited()) core_->close_lingering();
}

Status RawPublisher::send(const Encoded& message, const Headers* headers, const Wait& wait) {
  if (!core_->engine().is_inherited() &&
      (headers == nullptr ? core_->staging().try_append(message.bytes)
                          : try_append(core_->staging(), message.bytes, *headers))) [[likely]] {
    return {};
  }
  return send_slowly(*core_, message, headers, wait);
}

Future<void> RawPublisher::send_async(const Encoded& message, const Headers* headers,
                                      const Wait& wait) {
  Result<Outgoing> outgoing = prepare(*core_, message, headers);
  if (!outgoing) return failed_future(outgoing.error());
  if (!outgoing->must_sync) return send_prepared_async(*core_, *outgoing, wait);
  const Future<void> synced = outgoing->on_synced.emplace().future();
  return both(send_prepared_async(*core_, *outgoing, wait), synced);
}

Future<void> RawPublisher::send_tracked(const Encoded& message, const Headers* headers,
                                        const Wait& wait) {
  return flatten(send_followed(message, headers, Until::handled, wait));
}

Future<void> RawPublisher::send_stored(const Encoded& message, const Headers* headers,
                                       const Wait& wait) {
  return flatten(send_followed(message, headers, Until::stored, wait));
}

Result<Future<void>> RawPublisher::send_followed(const Encoded& message, const Headers* headers,
                                                 Until until, const Wait& wait) {
  if (until == Until::stored) {
    if (Status has_store = core_->require_store("send_stored"); !has_store)
      return has_store.error();
  }
  Result<Outgoing> outgoing = prepare(*core_, message, headers);
  if (!outgoing) return outgoing.error();
  auto& promise = until == Until::stored ? outgoing->on_synced : outgoing->tracker;
  Future<void> outcome = promise.emplace().future();
  if (Status sent = send_prepared(*core_, *outgoing, wait); !sent) return sent.error();
  return outcome;
}

bool RawPublisher::must_sync(const Encoded& message, const Headers* headers) const {
  const std::size_t header_bytes =
      headers == nullptr ? 0 : protocol::header_block_size(*headers).value_or(0);
  return core_->staging().must_sync(message.bytes.size(), header_bytes);
}

Status RawPublisher::sync(const Wait& wait) {
  return wait_with(complete, *core_, wait, &PublisherCore::syncing);
}

Future<void> RawPublisher::sync_async(const Wait& wait) {
  return wait_with(complete_async, *core_, wait, &PublisherCore::syncing);
}

std::uint64_t RawPublisher::stored() const {
  core_->engine().require_own_process();
  return core_->staging().next_sequence() - 1;
}

Result<std::uint64_t> RawPublisher::redrive(std::string_view group) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return core_->clear_dead_letters(std::string{group}, true);
}

Result<std::uint64_t> RawPublisher::purge(std::string_view group) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return core_->clear_dead_letters(std::string{group}, false);
}

Status RawPublisher::wait_for_subscribers(std::size_t count, const Wait& wait) {
  return wait_with(complete, *core_, wait, &PublisherCore::awaiting_subscribers, count);
}

Future<void> RawPublisher::wait_for_subscribers_async(std::size_t count, const Wait& wait) {
  return wait_with(complete_async, *core_, wait, &PublisherCore::awaiting_subscribers, count);
}

Status RawPublisher::flush(const Wait& wait) {
  return wait_with(complete, *core_, wait, &PublisherCore::flushing);
}

Future<void> RawPublisher::flush_async(const Wait& wait) {
  return wait_with(complete_async, *core_, wait, &PublisherCore::flushing);
}

Status RawPublisher::finish(const Wait& wait) {
  return wait_with(complete, *core_, wait, &PublisherCore::finishing);
}

Future<void> RawPublisher::finish_async(const Wait& wait) {
  return wait_with(complete_async, *core_, wait, &PublisherCore::finishing);
}

Status RawPublisher::close(const Wait& wait) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return std::shared_ptr { core_ } -> close(wait);
}

Status RawPublisher::forget_group(std::string_view group) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return core_->forget_group(std::string{group});
}

PublisherStats RawPublisher::stats() const {
  core_->engine().require_own_process();
  return core_->stats();
}

}  // namespace towpath::detail
