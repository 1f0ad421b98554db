#include <fmt/core.h>

#include <towpath/interop/detail/zeromq_cores.hpp>

#include "interop/zeromq/port.hpp"

namespace towpath::detail {
namespace {

Error about_message(const PlainFrames& frames, std::string_view what, const Error& why) {
  return {why.code(),
          fmt::format("a plain ZeroMQ message of {} bytes {}: {}", frames.payload.size(), what,
                      why.message()),
          {{"topic", std::string{as_text(frames.topic.view())}}}};
}

}  // namespace

struct PlainReceiving::Impl {
  std::shared_ptr<PlainPort> port;
  DecodeLimits limits;
  std::atomic<std::uint64_t> undecodable{0};
  std::atomic<std::uint64_t> failed{0};
};

PlainReceiving::PlainReceiving(PlainPattern pattern, zeromq::Endpoints endpoints,
                               zeromq::ReceiverOptions options)
    : impl_{std::make_unique<Impl>()} {
  using Type = transport::PlainSettings::Type;
  const bool is_sub = pattern == PlainPattern::broadcast;
  if (!is_sub && !options.prefixes.empty()) {
    throw Exception{Errc::invalid_argument, "pull takes every message; prefixes are for sub"};
  }
  if (is_sub && options.prefixes.empty()) options.prefixes = {""};
  impl_->limits = options.limits;
  impl_->port = PlainPort::open(std::move(endpoints),
                                {.type = is_sub ? Type::sub : Type::pull,
                                 .max_part_bytes = options.max_message_bytes,
                                 .budget_bytes = options.budget_bytes,
                                 .prefixes = std::move(options.prefixes)},
                                std::move(options.on_error));
}

PlainReceiving::~PlainReceiving() { close(); }

const std::vector<std::string>& PlainReceiving::addresses() const {
  return impl_->port->socket().addresses();
}

const DecodeLimits& PlainReceiving::limits() const { return impl_->limits; }

const std::shared_ptr<Signal>& PlainReceiving::readable() const { return impl_->port->changed(); }

zeromq::ReceiverStats PlainReceiving::stats() const {
  return {.undecodable = impl_->undecodable, .failed = impl_->failed};
}

Poll PlainReceiving::take(PlainFrames& frames) {
  PlainPort& port = *impl_->port;
  if (port.is_inherited()) return Poll::ended;
  const bool was_closed = port.is_closed();  // asked first, or a last message could be missed
  while (std::optional<transport::PlainMessage> message = port.socket().take()) {
    if (!message->is_overlong) {
      frames = {std::move(message->topic).value_or(SharedBytes{}), std::move(message->payload)};
      return Poll::ready;
    }
    ++impl_->undecodable;
    port.report({Errc::corrupt,
                 "a plain ZeroMQ message has more than two frames; send a payload, after at most "
                 "a topic"});
  }
  return was_closed ? Poll::ended : Poll::empty;
}

void PlainReceiving::put_back(std::vector<PlainFrames> unused) {
  if (impl_->port->is_inherited()) return;
  std::deque<transport::PlainMessage> messages;
  for (PlainFrames& frames : unused) {
    messages.push_back({std::move(frames.topic), std::move(frames.payload)});
  }
  impl_->port->socket().put_back(std::move(messages));
  readable()->notify_all();
}

void PlainReceiving::report_undecodable(const PlainFrames& frames, const Error& why) {
  ++impl_->undecodable;
  impl_->port->report(about_message(frames, "does not decode", why));
}

void PlainReceiving::report_failed(const PlainFrames& frames, const Error& why) {
  ++impl_->failed;
  impl_->port->report(about_message(frames, "was not handled", why));
}

void PlainReceiving::close() {
  const std::shared_ptr<PlainPort> port = impl_->port;  // those it wakes may drop this handle
  if (!port->is_inherited()) port->close({});
}

}  // namespace towpath::detail
