#include <towpath/bus/detail/rounds.hpp>

#include "handles/rounds/terms.hpp"

namespace towpath::detail {
namespace {

using StepClient = Client<SharedBytes, SharedBytes, rounds::RawCodec, rounds::RawCodec>;
using Seat = Client<rounds::SeatItems, rounds::SeatItems>::Opened;

/// A failure's message travels as a header.
constexpr std::size_t longest_failure = max_header_bytes / 2;

struct RankWorker {
  Seat seat;
  StepClient steps;
  std::size_t rank;
  AnyExecutor executor;
  EncodedMap map;
};

/// Keeps the map's failure apart from its executor's.
struct Mapped {
  Result<SharedBytes> output = rounds::stop_bytes();
};

/// Ends with the reason that the seat did.
Task<Status> echo_probes(Seat seat, std::stop_source ended) {
  for (;;) {
    const Result<std::uint64_t> probe = co_await seat.reply.receive_async();
    if (!probe) {
      ended.request_stop();
      co_return probe.error();
    }
    static_cast<void>(co_await seat.requests.send_async(*probe));  // the next receive tells why
  }
}

Future<SharedBytes> step(const RankWorker& worker, std::uint64_t ticket, const Mapped& last,
                         const std::stop_token& stop) {
  Headers headers{.user = {{rounds::rank_header, std::to_string(worker.rank)},
                           {rounds::ticket_header, std::to_string(ticket)}}};
  if (last.output) return worker.steps.call(*last.output, headers, stop);
  const Error& error = last.output.error();
  headers.user.emplace_back(rounds::code_header, std::to_string(static_cast<int>(error.code())));
  headers.user.emplace_back(rounds::failure_header, error.message().substr(0, longest_failure));
  return worker.steps.call(rounds::stop_bytes(), headers, stop);
}

Future<Mapped> map_on_executor(RankWorker& worker, SharedBytes input) {
  return ready_future(Status{}).then(worker.executor, [&worker, input = std::move(input)] {
    try {
      return Mapped{worker.map(input)};
    } catch (...) {
      return Mapped{Error::from_exception(std::current_exception())};
    }
  });
}

Task<Status> map_rounds(RankWorker& worker, std::uint64_t ticket, std::stop_token seat_ended) {
  for (Mapped last;;) {
    const Result<SharedBytes> input = co_await step(worker, ticket, last, seat_ended);
    if (input.code() == Errc::limit_exceeded && last.output) {
      last.output = input.error();  // too large to send: that fails the round, not the worker
      continue;
    }
    if (!input) co_return input.error();
    if (*input == rounds::stop_bytes()) co_return Status{};
    Result<Mapped> mapped = co_await map_on_executor(worker, *input);
    if (!mapped) co_return mapped.error();
    last = std::move(*mapped);
  }
}

Task<Status> hold_rank(std::unique_ptr<RankWorker> worker, Wait wait) {
  const Result<std::uint64_t> ticket = co_await worker->seat.reply.receive_async(wait);
  if (!ticket) co_return ticket.error();

  const std::stop_source seat_ended;
  const Future<void> seat = io_pool().spawn(echo_probes(worker->seat, seat_ended));
  const Status outcome = co_await map_rounds(*worker, *ticket, seat_ended.get_token());
  // Asked first, since giving the seat up ends it too.
  const bool has_lost_seat = outcome.code() == Errc::cancelled && seat_ended.stop_requested();
  worker->seat.requests.close();
  if (!has_lost_seat) seat.cancel();
  const Status why = co_await seat;
  co_return has_lost_seat ? why : outcome;
}

}  // namespace

// On the I/O pool, so that a probe is answered however busy the map's executor is.
Future<void> take_rank(Bus& bus, std::string_view name, MethodType type, std::size_t rank,
                       AnyExecutor executor, const Wait& wait, EncodedMap map) {
  StepClient steps = bus.client<SharedBytes, SharedBytes>(rounds::step_method(name),
                                                          codecs::raw(std::move(type.request)),
                                                          codecs::raw(std::move(type.reply)));
  Seat seat = bus.client<rounds::SeatItems, rounds::SeatItems>(rounds::seat_method(name))
                  .open(Headers{.user = {{rounds::rank_header, std::to_string(rank)}}});
  auto worker = std::make_unique<RankWorker>(
      RankWorker{std::move(seat), std::move(steps), rank, std::move(executor), std::move(map)});
  return io_pool().spawn(hold_rank(std::move(worker), wait.started()));
}

}  // namespace towpath::detail
