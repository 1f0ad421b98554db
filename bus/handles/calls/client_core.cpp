#include "handles/calls/client_core.hpp"

namespace towpath::detail {
namespace {

/// A caller that has staged this many takes the step itself, which bounds them.
constexpr std::size_t most_staged_calls = 128;
/// With this many calls in flight the client is behind, and any further one is part of a burst.
constexpr std::size_t deep_pipeline = 16;
/// A call this soon after the start of a burst is taken to start another.
constexpr Duration repeated_burst_gap = std::chrono::milliseconds{1};
/// Larger requests gain nothing by sharing a frame.
constexpr std::size_t largest_staged_request = std::size_t{8} << 10;
/// Larger replies would hold up the I/O thread while they are decoded.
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
      caller_{engine_->callers(), *this, std::move(method), std::move(signature), options},
      hand_over_{engine_->node().timers(), [this] { hand_over(); }} {}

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
  auto call = std::make_shared_for_overwrite<MadeCall>();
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

  auto call = std::make_shared<MadeCall>();
  if (const Status filled = fill(*call, request, headers, wait); !filled) {
    if (!engine_->is_inherited()) engine_->in_step([&] { shared->pipe.end(filled); });
    if (reply.future) reply.future->fail(filled.error());
    return ends;
  }
  call->pipe = {shared, &shared->pipe};
  call->reply = std::move(reply);
  if (call->reply.future) call->reply.future->on_cancel(canceller(call));
  if (ends.replies) ends.replies->on_drop = canceller(call);
  if (ends.requests) {
    ends.requests->on_drop = [self = shared_from_this(), call] {
      if (!self->engine_->look([&] { return call->pipe->is_output_closed(); })) self->cancel(*call);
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

  const bool is_small = call->payload.view().size() <= largest_staged_request;
  std::unique_lock staging{staging_};
  const bool is_first = staged_.empty();
  bool is_burst = !is_first || unfinished_ >= deep_pipeline;
  if (!is_burst) {
    const Time now = Clock::now();
    const Duration gap = now - std::exchange(last_start_, now);
    is_burst = was_burst_ ? gap < repeated_burst_gap : gap < burst_gap && unfinished_ > 0;
  }
  const bool may_wait = is_burst && is_small && staged_.size() + 1 < most_staged_calls;
  ++unfinished_;
  staged_.push_back(std::move(call));
  staging.unlock();
  if (may_wait && !is_first) return;

  const std::shared_ptr<ClientCore> alive = shared_from_this();  // an inline handler may drop it
  const Engine::Step step{*engine_};
  if (may_wait && !has_left_) {
    engine_->gather(*this);
  } else {
    collect();
  }
}

void ClientCore::collect() {
  {
    const std::lock_guard staging{staging_};
    collected_.swap(staged_);
    if (!collected_.empty()) was_burst_ = collected_.size() > 1;
  }
  for (std::shared_ptr<protocol::Outcall>& call : collected_) caller_.start(std::move(call));
  collected_.clear();
}

void ClientCore::cancel(MadeCall& call) {
  if (engine_->is_inherited()) return;
  const Engine::Step step{*engine_};
  caller_.cancel(call);
  collect();
}

void cancel_call(MadeCall& call) noexcept {
  if (const std::shared_ptr<ClientCore> client = call.client.lock()) client->cancel(call);
}

// Outcomes

void ClientCore::on_finished(std::shared_ptr<protocol::Outcall> call) {
  if (finished_.empty()) hand_over_.at_end_of_step();
  finished_.push_back(std::move(call));
}

void ClientCore::hand_over() {
  std::unique_lock staging{staging_};
  unfinished_ -= finished_.size();
  const bool is_idle = unfinished_ == 0;
  staging.unlock();

  if (!finished_.empty()) {
    Calls calls{std::make_move_iterator(finished_.begin()),
                std::make_move_iterator(finished_.end())};
    finished_.clear();
    // A caller tends to wait for its oldest call: woken last, it finds the whole batch ready.
    std::swap(calls.front(), calls.back());
    engine_->defer([self = shared_from_this(), calls = std::move(calls)] { self->deliver(calls); });
  }
  if (is_released_ && is_idle) withdraw();
}

void ClientCore::deliver(const Calls& calls) const {
  Calls elsewhere;
  for (const std::shared_ptr<protocol::Outcall>& call : calls) {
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
  const auto found = engine_->look([&] { return caller_.server(); });
  if (!found) return std::nullopt;
  return found->transform([](const std::shared_ptr<const protocol::Offer>& offer) {
    const protocol::Signature& signature = offer->signature;
    return MethodType{*signature.request, *signature.reply, signature.streams_requests,
                      signature.streams_replies};
  });
}

Error ClientCore::no_server() const {
  return {Errc::timed_out, engine_->look([&] { return caller_.describe_absence("in time"); })};
}

// Ending

void ClientCore::release() {
  if (engine_->is_inherited()) return;
  const Engine::Step step{*engine_};
  is_released_ = true;
  hand_over();
}

void ClientCore::unblock() {
  collect();
  caller_.fail_all({Errc::cancelled, "the bus is closing"});
}

void ClientCore::withdraw() {
  if (std::exchange(has_left_, true)) return;
  collect();
  caller_.close();
  engine_->discharge(*this);
}

}  // namespace towpath::detail
