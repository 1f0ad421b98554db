#include "handles/calls/client_core.hpp"

#include <functional>

namespace towpath::detail {
namespace {

/// A frame costs so little in shared memory that both ends gain by working on small batches in
/// turn.
constexpr std::size_t calls_per_batch_in_memory = 64;
/// On a socket it costs as much as a hundred calls.
constexpr std::size_t calls_per_batch_on_sockets = 1024;
/// With this many staged, larger requests need not wait for more.
constexpr std::size_t most_staged_bytes = std::size_t{256} << 10;
/// Larger requests gain nothing by sharing a frame.
constexpr std::size_t largest_staged_request = std::size_t{8} << 10;
/// Larger replies would hold up the reader while they are decoded.
constexpr std::size_t largest_reply_decoded_in_place = std::size_t{64} << 10;

}  // namespace

ClientCore::ClientCore(std::shared_ptr<Engine> engine, std::string method,
                       protocol::Signature signature, const ClientOptions& options,
                       std::shared_ptr<const void> reply_codec, bool decodes_anywhere)
    : engine_{std::move(engine)},
      reply_codec_{std::move(reply_codec)},
      decodes_anywhere_{decodes_anywhere},
      streams_requests_{signature.streams_requests},
      streams_replies_{signature.streams_replies},
      window_bytes_{streams_replies_ ? options.stream_window_bytes : 0},
      limits_{options.limits},
      calls_per_batch_{calls_per_batch_in_memory},
      batcher_{engine_->node().timers(), std::bind_front(&ClientCore::send_staged, this),
               &engine_->held_batches()},
      caller_{engine_->callers(), *this, std::move(method), std::move(signature), options},
      hand_over_{engine_->node().timers(), std::bind_front(&ClientCore::hand_over, this)} {}

void ClientCore::open() {
  engine_->enlist(shared_from_this());
  caller_.open();
}

// Making calls

Status ClientCore::fill(MadeCall& call, const Result<Encoded>& request, const Headers* headers,
                        const Wait& wait) const {
  if (engine_->is_inherited()) return Engine::inherited_error();
  if (!request) return request.error();
  Status fits =
      protocol::check_size("request", request->bytes.size(), engine_->max_message_bytes());
  if (!fits) return fits;
  if (headers != nullptr) {
    Result<SharedBytes> block = header_block(*headers);
    if (!block) return block.error();
    call.headers = std::move(*block);
  }
  call.payload.assign(request->bytes, request->shared);
  call.deadline = wait.deadline();
  return {};
}

void ClientCore::call(const Result<Encoded>& request, const Headers* headers, const Wait& wait,
                      ReplySlot reply, std::shared_ptr<MadeCall>& made) {
  auto call = make_in_slot<MadeCall>();
  if (Status filled = fill(*call, request, headers, wait); !filled) {
    reply.future->fail(std::move(filled).error());
    return;
  }
  call->reply = std::move(reply);
  call->client = weak_from_this();
  made = call;
  submit(std::move(call), wait);
}

OpenedStreams ClientCore::open_streams(const Result<Encoded>& request, const Headers* headers,
                                       const Wait& wait, ReplySlot reply) {
  const auto shared = std::make_shared<SharedPipe>(*engine_, window_bytes_);
  OpenedStreams ends;
  if (streams_requests_) ends.requests = std::make_shared<StreamEnd>(engine_, shared, limits_);
  if (streams_replies_) ends.replies = std::make_shared<StreamEnd>(engine_, shared, limits_);

  auto call = make_in_slot<MadeCall>();
  if (const Status filled = fill(*call, request, headers, wait); !filled) {
    if (!engine_->is_inherited())
      engine_->in_step([&]() TOWPATH_BUS_LOCKED { shared->pipe.end(filled); });
    if (reply.future) reply.future->fail(filled.error());
    return ends;
  }
  call->pipe = {shared, &shared->pipe};
  call->reply = std::move(reply);
  if (call->reply.future) call->reply.future->on_cancel(canceller(call));
  if (ends.replies) ends.replies->on_drop = canceller(call);
  if (ends.requests) {
    ends.requests->on_drop = [self = shared_from_this(), call] {
      if (!self->engine_->look([&]() TOWPATH_BUS_LOCKED { return call->pipe->is_output_closed(); }))
        self->cancel(*call);
    };
  }
  submit(std::move(call), wait);
  return ends;
}

Job ClientCore::canceller(std::shared_ptr<MadeCall> call) {
  return [self = shared_from_this(), call = std::move(call)] {
    // Copies, since the outcome destroys this callback while it runs.
    const std::pair held{self, call};
    held.first->cancel(*held.second);
  };
}

void ClientCore::submit(std::shared_ptr<MadeCall> call, const Wait& wait) {
  engine_->expect();
  if (wait.stop_token().stop_possible()) {
    call->on_stop = std::make_unique<std::stop_callback<Job>>(wait.stop_token(), canceller(call));
  }

  const std::size_t size = call->payload.view().size() + call->headers.size();
  Lock lock{mutex_};
  staged_bytes_ += size;
  staged_.push_back(std::move(call));
  const bool is_first = staged_.size() == 1;
  const bool may_wait = size <= largest_staged_request && staged_.size() < calls_per_batch_ &&
                        staged_bytes_ < most_staged_bytes;
  lock.unlock();
  if (may_wait && !is_first) return;

  const std::shared_ptr<ClientCore> alive = shared_from_this();  // an inline handler may drop it
  {
    const Engine::Step step{*engine_};
    // Someone who waits for each reply before the next call has nothing to add to this one.
    const bool is_pipelined = caller_.open_calls() > 0 || batcher_.last_count() > 1;
    batcher_.on_opened(may_wait && is_pipelined && !has_left_);
  }
  batcher_.on_sender_resumed(Clock::now());
}

void ClientCore::send_staged() {
  {
    const Lock lock{mutex_};
    sending_.swap(staged_);
    staged_bytes_ = 0;
    calls_per_batch_ =
        caller_.is_in_memory() ? calls_per_batch_in_memory : calls_per_batch_on_sockets;
  }
  if (sending_.empty()) return;
  const bool is_flood = sending_.size() >= calls_per_batch_in_memory;
  batcher_.on_sent(sending_.size(), is_flood);
  engine_->note_pipelined(sending_.size());
  for (Call& call : sending_) caller_.start(std::move(call));
  sending_.clear();
}

void ClientCore::cancel(MadeCall& call) {
  if (engine_->is_inherited()) return;
  const Engine::Step step{*engine_};
  caller_.cancel(call);
  send_staged();
}

void cancel_call(MadeCall& call) noexcept {
  if (const std::shared_ptr<ClientCore> client = call.client.lock()) client->cancel(call);
}

// Outcomes

void ClientCore::on_finished(Call call) {
  hand_over_.request();
  finished_.push_back(std::move(call));
}

void ClientCore::hand_over() {
  // With no call in flight, no reply will prompt the caller to add to the batch.
  if (caller_.open_calls() == 0) batcher_.shorten_hold();
  if (finished_.size() == 1) {
    engine_->defer(
        [self = shared_from_this(), call = std::move(finished_[0])] { self->deliver({&call, 1}); });
  } else if (!finished_.empty()) {
    Calls calls{std::make_move_iterator(finished_.begin()),
                std::make_move_iterator(finished_.end())};
    // A caller tends to wait for its oldest call: woken last, it finds the whole batch ready.
    std::swap(calls.front(), calls.back());
    engine_->defer([self = shared_from_this(), calls = std::move(calls)] { self->deliver(calls); });
  }
  finished_.clear();
  if (is_released_ && caller_.open_calls() == 0) withdraw();
}

void ClientCore::deliver(std::span<const Call> calls) const {
  Calls elsewhere;
  for (const Call& call : calls) {
    const bool is_quick =
        decodes_anywhere_ && call->payload.view().size() <= largest_reply_decoded_in_place;
    if (is_quick || !call->outcome) {
      resolve(static_cast<MadeCall&>(*call));
    } else {
      elsewhere.push_back(call);
    }
  }
  if (elsewhere.empty()) return;
  // Neither a pool nor the callback thread will do: their jobs may be waiting for these replies.
  post_service([self = shared_from_this(), elsewhere = std::move(elsewhere)] {
    for (const auto& call : elsewhere) self->resolve(static_cast<MadeCall&>(*call));
  });
}

void ClientCore::resolve(MadeCall& call) const {
  call.on_stop.reset();
  const ReplySlot reply = std::move(call.reply);
  if (!reply.future) return;
  if (!call.outcome) {
    reply.future->fail(call.outcome.error());
  } else {
    reply.resolve(*reply.future.operator->(), reply_codec_.get(),
                  {.message = {call.payload.view(), call.payload.owner(), limits_},
                   .headers = call.headers,
                   .queue_time = call.queue_time,
                   .run_time = call.run_time,
                   .server = call.offer->server});
  }
  call.payload.release();  // the future may keep the call for long
}

std::optional<Result<MethodType>> ClientCore::server() const {
  if (engine_->is_inherited()) return Engine::inherited_error();
  const auto found = engine_->look([&]() TOWPATH_BUS_LOCKED { return caller_.server(); });
  if (!found) return std::nullopt;
  return found->transform([](const std::shared_ptr<const protocol::Offer>& offer) {
    const protocol::Signature& signature = offer->signature;
    return MethodType{*signature.request, *signature.reply, signature.streams_requests,
                      signature.streams_replies};
  });
}

Error ClientCore::no_server() const {
  return {Errc::timed_out,
          engine_->look([&]() TOWPATH_BUS_LOCKED { return caller_.describe_absence("in time"); })};
}

// Ending

void ClientCore::release() {
  if (engine_->is_inherited()) return;
  const Engine::Step step{*engine_};
  is_released_ = true;
  send_staged();
  hand_over_.request();
}

void ClientCore::unblock() {
  send_staged();
  caller_.fail_all({Errc::cancelled, "the bus is closing"});
}

void ClientCore::withdraw() {
  if (std::exchange(has_left_, true)) return;
  send_staged();
  batcher_.cancel();
  caller_.close();
  engine_->discharge(*this);
}

}  // namespace towpath::detail
