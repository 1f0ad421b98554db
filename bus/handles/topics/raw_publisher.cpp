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

Future<void> failed_future(Error error) { return ready_future(Status{std::move(error)}); }

Result<Outgoing> prepare(PublisherCore& core, const Encoded& message, const Headers* headers) {
  if (core.engine().is_inherited()) return Engine::inherited_error();
  return core.staging().prepare(message, headers);
}

Status send_prepared(PublisherCore& core, Outgoing& message, const Wait& wait) {
  if (std::optional<Status> sent = core.try_send(message)) return std::move(*sent);
  return complete(core.sending(std::move(message)), wait);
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
  const Engine::Step step{*engine};
  engine->require_room("publishers", engine->publishers().count());
  protocol::TypeRef known = engine->node().types().intern(std::move(type)).value();
  core_ = std::make_shared<PublisherCore>(engine, std::string{topic}, std::move(known),
                                          std::move(options));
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
  if (std::optional<Status> sent = core_->try_send(*outgoing))
    return ready_future(std::move(*sent));
  if (Status room = core_->staging().reserve_waiting(outgoing->own_cost()); !room) {
    return failed_future(room.error());
  }
  outgoing->reserved = outgoing->own_cost();
  outgoing->own();
  return complete_async(core_->sending(std::move(*outgoing)), wait);
}

Future<void> RawPublisher::send_tracked(const Encoded& message, const Headers* headers,
                                        const Wait& wait) {
  Result<Outgoing> outgoing = prepare(*core_, message, headers);
  if (!outgoing) return failed_future(outgoing.error());
  Future<void> settled = outgoing->tracker.emplace().future();
  const Status sent = send_prepared(*core_, *outgoing, wait);
  return sent ? std::move(settled) : failed_future(sent.error());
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
