#include <towpath/bus/detail/publishing.hpp>

#include "protocol/names.hpp"
#include "topics/publisher_core.hpp"

namespace towpath::detail {
namespace {

void check_publisher(std::string_view topic, const PublisherOptions& options) {
  protocol::check_name("topic", topic).or_throw();
  for (const std::string& group : options.required_groups) {
    protocol::check_name("group", group).or_throw();
  }
  if (options.budget_bytes == 0 || options.group_timeout < Duration::zero() ||
      options.compression > Compression::zstd) {
    throw Exception{Errc::invalid_argument,
                    "a publisher needs a budget_bytes of at least 1, a group_timeout that is not "
                    "negative, and a compression of none, lz4 or zstd"};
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

[[gnu::noinline]] Status send_slowly(PublisherCore& core, const Encoded& message,
                                     const Headers* headers, const Wait& wait) {
  Result<Outgoing> outgoing = prepare(core, message, headers);
  return outgoing ? send_prepared(core, *outgoing, wait) : outgoing.status();
}

}  // namespace

Publishing::Publishing(std::shared_ptr<Engine> engine, std::string_view topic, WireType type,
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

Publishing::~Publishing() {
  if (!core_->engine().is_inherited()) core_->close_lingering();
}

Status Publishing::send(const Encoded& message, const Headers* headers, const Wait& wait) {
  if (headers == nullptr && !core_->engine().is_inherited() &&
      core_->staging().try_append(message.bytes)) [[likely]] {
    return {};
  }
  return send_slowly(*core_, message, headers, wait);
}

Future<void> Publishing::send_async(const Encoded& message, const Headers* headers,
                                    const Wait& wait) {
  Result<Outgoing> outgoing = prepare(*core_, message, headers);
  if (!outgoing) return failed_future(outgoing.error());
  if (std::optional<Status> sent = core_->try_send(*outgoing))
    return ready_future(std::move(*sent));
  outgoing->own();
  return complete_async(core_->sending(std::move(*outgoing)), wait);
}

Future<void> Publishing::send_tracked(const Encoded& message, const Headers* headers,
                                      const Wait& wait) {
  Result<Outgoing> outgoing = prepare(*core_, message, headers);
  if (!outgoing) return failed_future(outgoing.error());
  Future<void> settled = outgoing->tracker.emplace().future();
  const Status sent = send_prepared(*core_, *outgoing, wait);
  return sent ? std::move(settled) : failed_future(sent.error());
}

Status Publishing::wait_for_subscribers(std::size_t count, const Wait& wait) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return complete(core_->awaiting_subscribers(count), wait);
}

Future<void> Publishing::wait_for_subscribers_async(std::size_t count, const Wait& wait) {
  if (core_->engine().is_inherited()) return failed_future(Engine::inherited_error());
  return complete_async(core_->awaiting_subscribers(count), wait);
}

Status Publishing::flush(const Wait& wait) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return complete(core_->flushing(), wait);
}

Future<void> Publishing::flush_async(const Wait& wait) {
  if (core_->engine().is_inherited()) return failed_future(Engine::inherited_error());
  return complete_async(core_->flushing(), wait);
}

Status Publishing::finish(const Wait& wait) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return complete(core_->finishing(), wait);
}

Future<void> Publishing::finish_async(const Wait& wait) {
  if (core_->engine().is_inherited()) return failed_future(Engine::inherited_error());
  return complete_async(core_->finishing(), wait);
}

Status Publishing::close(const Wait& wait) {
  if (core_->engine().is_inherited()) return Engine::inherited_error();
  return std::shared_ptr { core_ } -> close(wait);
}

PublisherStats Publishing::stats() const {
  core_->engine().require_own_process();
  return core_->stats();
}

}  // namespace towpath::detail
