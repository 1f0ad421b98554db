#include "transport/zeromq/context.hpp"

#include "runtime/per_process.hpp"
#include "transport/resources.hpp"

namespace towpath::transport {
namespace {

/// libzmq's I/O thread and its reaper, each with a mailbox and an epoll set.
constexpr std::size_t zmq_threads = 2;
/// Those, the context's own mailbox, and its first socket.
constexpr std::size_t zmq_descriptors = 2 * zmq_threads + 2;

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
  if (context) return context;
  require_threads(zmq_threads);
  require_descriptors(zmq_descriptors);
  slot.context = context = std::make_shared<Context>();
  return context;
}

Context::Context() {
  // A dialled link takes three sockets, and the default allows 1023 in all.
  zmq_ctx_set(context_.handle(), ZMQ_MAX_SOCKETS, zmq_ctx_get(context_.handle(), ZMQ_SOCKET_LIMIT));
  // The first socket starts the threads: now, while there is known to be room for them.
  if (void* const first = zmq_socket(context_.handle(), ZMQ_PAIR)) zmq_close(first);
}

Context::~Context() { context_.shutdown(); }

Gatekeeper& Context::gatekeeper() {
  const std::lock_guard lock{mutex_};
  if (!gatekeeper_) gatekeeper_ = std::make_unique<Gatekeeper>(context_);
  return *gatekeeper_;
}

}  // namespace towpath::transport
