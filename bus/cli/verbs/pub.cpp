#include <fmt/format.h>
#include <unistd.h>

#include "format/flat_json.hpp"
#include "format/schema_file.hpp"
#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"
#include "shell/lines.hpp"

namespace towpath::cli {
namespace {

using RawPublisher = Publisher<SharedBytes, decltype(codecs::raw())>;

constexpr std::string_view blanks = " \t\r";

/// A line that is no object is seldom a slip: the file is in another layout.
Error with_layout_advice(const Error& misfit, std::string_view line) {
  line = line.substr(0, line.find_last_not_of(blanks) + 1).substr(line.find_first_not_of(blanks));
  if (line.starts_with('{') && line.ends_with('}') && line.find('\r') == std::string_view::npos) {
    return misfit;
  }
  return {misfit.code(), misfit.message() +
                             "; put one whole object on each line, ended by LF or CRLF (`jq -c "
                             "'.[]'` does that to an array)"};
}

Status send_lines(Lines& lines, std::optional<FlatSchema>& schema, const RawPublisher& publisher,
                  const std::stop_token& stop) {
  const Wait wait{stop};
  flatbuffers::FlatBufferBuilder builder;
  for (;;) {
    Result<std::string_view> line = lines.next();
    if (!line) return line.code() == Errc::closed ? Status{} : line.status();
    Result<ByteView> message = as_bytes(*line);
    if (schema) {
      // Files that were joined with `cat` have a mark wherever one of them began.
      if (line->starts_with(byte_order_mark)) line->remove_prefix(byte_order_mark.size());
      if (line->find_first_not_of(blanks) == std::string_view::npos) continue;
      message = from_json(*schema, *line, builder);
      if (!message) return with_layout_advice(message.error(), *line);
    }
    if (Status sent = publisher.send(*message, wait); !sent) return sent;
  }
}

/// What became of the lines that were sent, for the end of a failure's message.
std::string account(const PublisherStats& stats, const Status& delivered) {
  if (delivered) return fmt::format("delivered {} before it", counted(stats.sent, "message"));
  return fmt::format("of {} sent, {} not handled", counted(stats.sent, "message"),
                     stats.held + stats.total.pending + stats.total.reported);
}

}  // namespace

void pub(const NetworkArguments& network, const PubArguments& arguments,
         const std::stop_token& stop) {
  std::optional<FlatSchema> schema;
  WireType type = wire_type(codecs::string);
  if (!arguments.schema_file.empty()) {
    SchemaFile file{arguments.schema_file, arguments.schema.include_folders};
    schema = FlatSchema::from(file.binary(arguments.schema.type).view()).value();
    type = {std::string{name_of(schema->root())}, "flatbuffer", schema->bytes()};
  }
  Lines lines{arguments.file, stop};
  Bus bus = open_bus(network);
  const RawPublisher publisher = from_arguments([&] {
    return bus.publisher<SharedBytes>(arguments.topic, codecs::raw(type),
                                      {.min_destinations = arguments.wait_for == 0 ? 0U : 1U});
  });
  const bool is_typed_in = arguments.file == "-" && ::isatty(STDIN_FILENO) != 0;
  std::optional<Activity> activity{std::in_place, bus, arguments.wait_for, !is_typed_in};

  const Wait patience = arguments.timeout ? Wait{Seconds{*arguments.timeout}, stop} : Wait{stop};
  if (const Status ready = publisher.wait_for_subscribers(arguments.wait_for, patience); !ready) {
    throw Exception{ready.code(),
                    fmt::format("gave up waiting for {} to {}; nothing was sent",
                                counted(arguments.wait_for, "subscriber"), arguments.topic)};
  }
  const Status sent = send_lines(lines, schema, publisher, stop);
  // A stream that broke off gets no Stop, which would tell its readers that they have all of it.
  const Status delivered =
      sent && arguments.finish ? publisher.finish(stop) : publisher.flush(stop);
  activity.reset();
  const PublisherStats stats = publisher.stats();
  if (stats.unrouted > 0)
    note(fmt::format("{} had no subscriber", counted(stats.unrouted, "message")));
  if (sent && stats.sent == 0) note("the input had no lines to send");
  if (sent && delivered) return;

  abandon(bus);
  const Error cause = sent ? delivered.error() : sent.error();
  std::string message = cause.message();
  if (cause.code() == Errc::cancelled) {
    message = "interrupted";
  } else if (!sent) {
    message.insert(0, lines.place() + ": ");
  }
  if (cause.code() != Errc::undelivered) message += "; " + account(stats, delivered);
  throw Exception{cause.code(), message};
}

}  // namespace towpath::cli
