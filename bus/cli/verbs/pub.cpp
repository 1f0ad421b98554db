#include <fmt/format.h>
#include <unistd.h>

#include "format/message_text.hpp"
#include "format/schema_file.hpp"
#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"
#include "shell/lines.hpp"
#include "wanted_type.hpp"

namespace towpath::cli {
namespace {

using RawPublisher = Publisher<SharedBytes, decltype(codecs::raw())>;

/// Where a message can itself be an array, JSON has one on each line.
Result<std::string_view> next_text(Lines& lines, MessageText::Form form) {
  if (form == MessageText::Form::objects) return lines.next_json();
  for (;;) {
    Result<std::string_view> line = lines.next();
    if (!line || form != MessageText::Form::json) return line;
    if (line->find_first_not_of(" \t\r") != std::string_view::npos) return line;
  }
}

Status send_lines(Lines& lines, MessageText& text, const RawPublisher& publisher,
                  const std::stop_token& stop) {
  const Wait wait{stop};
  for (;;) {
    const Result<std::string_view> line = next_text(lines, text.form());
    if (!line) return line.code() == Errc::closed ? Status{} : line.status();
    const Result<ByteView> message = text.parse(*line);
    if (!message) return message.status();
    if (Status sent = publisher.send(*message, wait); !sent) return sent;
  }
}

WireType schema_type(const PubArguments& arguments) {
  SchemaFile file{arguments.schema_file, arguments.schema.include_folders};
  const FlatSchema schema = FlatSchema::from(file.binary(arguments.schema.type).view()).value();
  return {std::string{name_of(schema.root())}, "flatbuffer", schema.bytes()};
}

Exception nobody_came(Errc code, const PubArguments& arguments) {
  return {code, fmt::format("gave up waiting for {} to {}; nothing was sent",
                            counted(arguments.wait_for, "subscriber"), arguments.topic)};
}

PublisherOptions publisher_options(const PubArguments& arguments) {
  PublisherOptions options{.min_destinations = arguments.wait_for == 0 ? 0U : 1U,
                           .required_groups = arguments.required_groups};
  if (arguments.group_timeout) options.group_timeout = to_duration(*arguments.group_timeout);
  return options;
}

/// In brackets, after a space; or nothing.
std::string what_waits(const PublisherStats& stats) {
  std::string text = stats.waiting_for;
  for (const DestinationStats& each : stats.destinations) {
    if (each.members > 0 || each.waiting_for.empty()) continue;
    text += (text.empty() ? "" : "; ") + each.waiting_for;
  }
  return text.empty() ? text : " (" + text + ")";
}

/// Waits for the lines before a bad one, which is named first if that takes a while.
Status flush_before(const std::string& complaint, const RawPublisher& publisher,
                    const std::stop_token& stop) {
  const Future<void> flushed = publisher.flush_async(stop);
  if (flushed.wait(std::chrono::seconds{2}).code() == Errc::timed_out) {
    note(fmt::format("towpath: {}; waiting until the messages before it are handled", complaint));
  }
  return flushed.result();
}

}  // namespace

void pub(const NetworkArguments& network, const PubArguments& arguments,
         const std::stop_token& interrupt) {
  const std::stop_source give_up;
  const std::stop_callback on_interrupt{interrupt, [&] { give_up.request_stop(); }};
  const std::stop_token stop = give_up.get_token();
  const bool has_schema = !arguments.schema_file.empty();
  WireType type = has_schema ? schema_type(arguments) : wire_type(codecs::string);
  Lines lines{arguments.file, stop};
  // A bad name is refused now, not after the wait.
  const PublisherOptions options = publisher_options(arguments);
  from_arguments([&] { return Bus{}.publisher<std::string>(arguments.topic, options); });
  Bus bus = open_bus(network);
  const Wait patience =
      (arguments.timeout ? Wait{Seconds{*arguments.timeout}, stop} : Wait{stop}).started();
  if (!has_schema && arguments.wait_for > 0) {
    Result<WireType> wanted = wanted_type(bus, network, arguments, patience);
    if (!wanted) throw nobody_came(wanted.code(), arguments);
    type = *std::move(wanted);
  }
  MessageText text{type};
  const RawPublisher publisher = from_arguments(
      [&] { return bus.publisher<SharedBytes>(arguments.topic, codecs::raw(type), options); });
  const bool is_typed_in = arguments.file == "-" && ::isatty(STDIN_FILENO) != 0;
  std::optional<Activity> activity{std::in_place, bus, arguments.wait_for, !is_typed_in};

  if (const Status ready = publisher.wait_for_subscribers(arguments.wait_for, patience); !ready) {
    throw nobody_came(ready.code(), arguments);
  }
  std::optional<AbsenceLimit> limit;
  if (arguments.timeout) {
    limit.emplace(bus, options.min_destinations > 0 || !options.required_groups.empty(),
                  to_duration(*arguments.timeout), give_up);
  }
  const Status sent = send_lines(lines, text, publisher, stop);
  const bool has_bad_line = !sent && sent.code() != Errc::cancelled;
  std::string message = has_bad_line ? lines.place() + ": " + sent.error().message() : "";
  // A stream that broke off gets no Stop, which would tell its readers that they have all of it.
  const Status delivered = has_bad_line               ? flush_before(message, publisher, stop)
                           : sent && arguments.finish ? publisher.finish(stop)
                                                      : publisher.flush(stop);
  limit.reset();
  activity.reset();
  const PublisherStats stats = publisher.stats();
  if (stats.unrouted > 0)
    note(fmt::format("{} had no subscriber", counted(stats.unrouted, "message")));
  if (sent && stats.sent == 0) note("the input had no lines to send");
  if (sent && delivered) return;

  const Error cause = sent ? delivered.error() : sent.error();
  if (cause.code() == Errc::cancelled) {
    message = interrupt.stop_requested() ? "interrupted" : "gave up waiting" + what_waits(stats);
  } else if (!has_bad_line) {
    message = cause.message();
  }
  if (delivered) {
    message +=
        fmt::format("; delivered {} before it", counted(stats.sent - stats.unrouted, "message"));
  } else if (cause.code() != Errc::undelivered) {
    message += "; " + account_of_sending(bus);
  }
  abandon(bus);
  throw Exception{cause.code(), message};
}

}  // namespace towpath::cli
