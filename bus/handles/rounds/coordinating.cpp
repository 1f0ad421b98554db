#include <limits>
#include <towpath/bus/detail/rounds.hpp>

#include "handles/rounds/coordinator.hpp"

namespace towpath::detail {
namespace {

using rounds::Coordinator;
using Seats = Acceptor<rounds::SeatItems, rounds::SeatItems>;
using Steps = Acceptor<SharedBytes, SharedBytes, rounds::RawCodec, rounds::RawCodec>;

constexpr std::size_t most_workers = 65536;
/// The ranks bound what is kept: any other step is refused as soon as it is read.
constexpr ServerOptions coordinator_limits{
    .max_calls = 4 * most_workers, .budget_bytes = std::numeric_limits<std::size_t>::max() / 2};

std::size_t checked_workers(std::size_t workers) {
  if (workers == 0 || workers > most_workers) {
    throw Exception{Errc::invalid_argument, "RoundsOptions::workers must be from 1 to 65536"};
  }
  return workers;
}

Task<> watch_seat(std::shared_ptr<Coordinator> coordinator, rounds::SeatCall call) {
  const std::optional<Coordinator::Claim> claim = coordinator->on_claim(call);
  if (!claim) co_return;
  const StreamReceiver<std::uint64_t> echoes = call.requests();
  for (;;) {
    const Result<std::uint64_t> echo = co_await echoes.receive_async();
    if (!echo) break;
    coordinator->on_echo(*claim, *echo);
  }
  coordinator->on_gone(*claim);
}

Task<> admit_workers(std::shared_ptr<Coordinator> coordinator, Seats seats, AnyExecutor thread) {
  for (;;) {
    const Result<rounds::SeatCall> call = co_await seats.receive_async();
    if (!call) co_return;
    spawn(thread, watch_seat(coordinator, *call));
  }
}

Task<> take_steps(std::shared_ptr<Coordinator> coordinator, Steps steps) {
  for (;;) {
    const Result<rounds::StepCall> call = co_await steps.receive_async();
    if (!call) break;
    coordinator->on_step(*call);
  }
  coordinator->close();  // the bus is closing
}

}  // namespace

/// Gives the coordinator a thread of its own, so that it needs no lock and no busy pool delays it.
class Coordinating::Impl {
 public:
  Impl(Bus& bus, std::string_view name, const MethodType& type, std::size_t workers)
      : coordinator{std::make_shared<Coordinator>(std::string{name}, checked_workers(workers))},
        steps_{bus.accept<SharedBytes, SharedBytes>(rounds::step_method(name),
                                                    codecs::raw(type.request),
                                                    codecs::raw(type.reply), coordinator_limits)},
        seats_{bus.accept<rounds::SeatItems, rounds::SeatItems>(rounds::seat_method(name),
                                                                coordinator_limits)} {
    thread.spawn(admit_workers(coordinator, seats_, thread));
    thread.spawn(take_steps(coordinator, steps_));
  }
  ~Impl() {
    static_cast<void>(seats_.close(Duration::zero()));
    static_cast<void>(steps_.close(Duration::zero()));
    static_cast<void>(thread.submit([this] { coordinator->close(); }).wait());
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  const std::shared_ptr<Coordinator> coordinator;
  const ThreadPool thread{ThreadPoolOptions{.threads = 1, .name = "towpath-round"}};

 private:
  Steps steps_;
  Seats seats_;
};

Coordinating::Coordinating(Bus& bus, std::string_view name, const MethodType& type,
                           std::size_t workers)
    : impl_{std::make_unique<Impl>(bus, name, type, workers)} {}
Coordinating::Coordinating(Coordinating&&) noexcept = default;
Coordinating& Coordinating::operator=(Coordinating&&) noexcept = default;
Coordinating::~Coordinating() = default;

Future<std::vector<SharedBytes>> Coordinating::start(Result<SharedBytes> input, const Wait& wait) {
  if (!input) return ready_future<std::vector<SharedBytes>>(input.error());
  const auto round = std::make_shared<rounds::Round>();
  round->input = std::move(*input);
  round->timer = sleep_async(wait);
  const Future<std::vector<SharedBytes>> outputs = round->promise.future();

  // The timer ends with the round, the wait or a cancel, whichever is first.
  auto on_cancel = std::make_unique<std::stop_callback<Job>>(
      round->promise.stop_token(), [timer = round->timer] { timer.cancel(); });
  const Status posted =
      impl_->thread.post([coordinator = impl_->coordinator, round] { coordinator->start(round); });
  if (!posted) round->promise.set_error(posted.error());
  round->timer.then(impl_->thread, [coordinator = impl_->coordinator, round,
                                    on_cancel = std::move(on_cancel)](const Status& slept) {
    coordinator->interrupt(*round, slept ? Errc::timed_out : Errc::cancelled);
  });
  return outputs;
}

Future<void> Coordinating::stop() {
  return impl_->thread.submit([coordinator = impl_->coordinator] { return coordinator->stop(); });
}

// By a promise of its own, since a cancel must end the wait and leave the Stop standing.
Future<void> Coordinating::stop(const Wait& wait) {
  const auto promise = std::make_shared<Promise<void>>();
  const Future<void> timer = sleep_async(wait);
  on_cancel(*promise, [timer] { timer.cancel(); });
  on_ready(stop(), [promise, timer](const Status& stopped) {
    promise->set_result(stopped);
    timer.cancel();
  });
  on_ready(timer, [promise](const Status& slept) {
    promise->set_error(slept ? Errc::timed_out : slept.code());
  });
  return promise->future();
}

}  // namespace towpath::detail
