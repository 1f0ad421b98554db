#include "transport/context.hpp"

#include "runtime/per_process.hpp"

namespace towpath::transport {
namespace {

struct ContextSlot {
  std::mutex mutex;
  std::weak_ptr<Context> context;
};

}  // namespace

std::shared_ptr<Context> Context::shared() {
  static constinit detail::PerProcess<ContextSlot> slots;
  ContextSlot& slot = slots.get([] { return ContextSlot{}; });
  const std::lock_guard lock{slot.mutex};
  std::shared_ptr<Context> context = slot.context.lock();
  if (!context) slot.context = context = std::make_shared<Context>();
  return context;
}

Context::Context() {
  // A dialled link takes three sockets, and the default allows 1023 in all.
  zmq_ctx_set(context_.handle(), ZMQ_MAX_SOCKETS, zmq_ctx_get(context_.handle(), ZMQ_SOCKET_LIMIT));
}

Context::~Context() { context_.shutdown(); }

Gatekeeper& Context::gatekeeper() {
  const std::lock_guard lock{mutex_};
  if (!gatekeeper_) gatekeeper_ = std::make_unique<Gatekeeper>(context_);
  return *gatekeeper_;
}

}  // namespace towpath::transport
