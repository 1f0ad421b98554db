#include <fmt/format.h>

#include <limits>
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
  const Status replayed = replayer.run(stop);
  activity.reset();
  if (replayer.was_cut_short()) {
    note(fmt::format("warning: {} was cut short; replayed up to its last whole chunk",
                     arguments.file));
  }
  if (replayed) return note(fmt::format("replayed {}", counted(replayer.messages(), "message")));
  note(account_of_sending(bus));
  abandon(bus);
  if (replayed.code() == Errc::cancelled) throw Exception{Errc::cancelled, "interrupted"};
  replayed.or_throw();
}

}  // namespace towpath::cli
