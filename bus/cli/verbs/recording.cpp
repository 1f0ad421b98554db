#include <fmt/format.h>

#include <limits>
#include <optional>
#include <stop_token>
#include <string>
#include <towpath/interop/recording.hpp>

#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"

namespace towpath::cli {
namespace {

Recorder start_recorder(Bus& bus, const RecordArguments& arguments) {
  try {
    return {
        bus,
        arguments.pattern,
        arguments.file,
        {.group = arguments.group, .producers = arguments.producers, .overwrite = arguments.force}};
  } catch (const Exception& failure) {
    if (failure.code() != Errc::already_exists) throw;
    throw Exception{failure.code(), fmt::format("{} with --force", failure.what())};
  }
}

}  // namespace

void record(const NetworkArguments& network, const RecordArguments& arguments,
            const std::stop_token& stop) {
  Bus bus = open_bus(network);
  Recorder recorder = from_arguments([&] { return start_recorder(bus, arguments); });
  std::optional<Activity> activity{std::in_place, bus, 0, true};
  const Status recorded = recorder.run(stop);
  activity.reset();
  note(fmt::format("recorded {} in {}", counted(recorder.messages(), "message"), arguments.file));
  recorded.or_throw();
}

void replay(const NetworkArguments& network, const ReplayArguments& arguments,
            const std::stop_token& stop) {
  const std::stop_source give_up;
  const std::stop_callback on_interrupt{stop, [&] { give_up.request_stop(); }};
  Bus bus = open_bus(network);
  Replayer replayer{
      bus,
      arguments.file,
      {.rate = arguments.fast ? std::numeric_limits<double>::infinity() : arguments.rate,
       .topics = arguments.topics,
       .subscribers = arguments.wait_for,
       .lockstep = arguments.lockstep,
       .finish = arguments.finish,
       .max_record_bytes = arguments.max_record_bytes,
       .on_notice = note}};
  std::optional<Activity> activity{std::in_place, bus, arguments.wait_for, true};
  std::optional<AbsenceLimit> limit;
  if (arguments.timeout) {
    limit.emplace(bus, arguments.wait_for > 0, arguments.wait_for, to_duration(*arguments.timeout),
                  give_up);
  }
  const Status replayed = replayer.run(give_up.get_token());
  limit.reset();
  activity.reset();
  if (replayer.was_cut_short()) {
    note(fmt::format("warning: {} was cut short; replayed up to its last whole chunk",
                     arguments.file));
  }
  if (replayed) return note(fmt::format("replayed {}", counted(replayer.messages(), "message")));
  note(account_of_sending(bus));
  const std::string waiting = whom_it_awaits(bus.stats(), arguments.wait_for);
  abandon(bus);
  if (replayed.code() == Errc::cancelled) {
    if (stop.stop_requested()) throw Exception{Errc::cancelled, "interrupted"};
    throw Exception{Errc::timed_out, "gave up " + (waiting.empty() ? "waiting" : waiting)};
  }
  replayed.or_throw();
}

}  // namespace towpath::cli
