#include <fmt/format.h>
#include <unistd.h>

#include <towpath/bus/store_folder.hpp>

#include "format/json_value.hpp"
#include "format/message_text.hpp"
#include "format/schema_file.hpp"
#include "network.hpp"
#include "resume.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"
#include "shell/lines.hpp"
#include "wanted_type.hpp"

namespace towpath::cli {
namespace {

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

/// Whether `line` is a JSON value, or the start of an object or an array.
bool starts_json(std::string_view line) {
  if (line.starts_with('{')) return true;
  if (line.starts_with('[')) {
    const std::size_t other = line.find_first_not_of("[], \t0123456789.eE+-");
    if (other == std::string_view::npos || line[other] == '{' || line[other] == '"') return true;
  }
  return parse_json(line).has_value();
}

/// Stored as strings, it would be lost to a subscriber of the type that it stands for.
void refuse_untyped_json(Lines& lines, const PubArguments& arguments) {
  if (!starts_json(lines.peek())) return;
  throw UsageError{fmt::format(
      "the input is JSON of an unknown type: --wait-for 0 asks no subscriber, and the store {} has "
      "no messages to go by; give --schema X.fbs for a table or --text for strings, or leave out "
      "--wait-for 0 once, so that a subscriber gives the store its type",
      arguments.store)};
}

/// An empty store is of strings also if an earlier `pub` had nothing to go by.
bool gives_type(const StoreInfo& store, const PubArguments& arguments) {
  return store.stored > 0 || (arguments.wait_for == 0 && store.types.back().type.shape != "string");
}

Exception nobody_came(Errc code, const PubArguments& arguments) {
  return {code, fmt::format("gave up waiting for {} to {}; nothing was sent",
                            counted(arguments.wait_for, "subscriber"), arguments.topic)};
}

PublisherOptions publisher_options(const PubArguments& arguments) {
  PublisherOptions options{.min_destinations = arguments.wait_for == 0 ? 0U : 1U,
                           .required_groups = arguments.required_groups};
  if (arguments.group_timeout) options.group_timeout = to_duration(*arguments.group_timeout);
  options.keep_last = arguments.keep_last;
  return options;
}

/// Nothing if there is none yet. A folder that holds something else is refused by the publisher.
std::optional<StoreInfo> existing_store(const PubArguments& arguments) {
  if (arguments.store.empty()) return std::nullopt;
  Result<StoreInfo> info = StoreFolder{arguments.store}.info();
  return info.code() == Errc::not_found ? std::nullopt : std::optional{std::move(info).value()};
}

/// A store keeps the options that it had, unless others are given.
PublisherOptions with_store(PublisherOptions options, const PubArguments& arguments,
                            const std::optional<StoreInfo>& existing) {
  if (arguments.store.empty()) return options;
  const PublisherOptions before = existing ? existing->options : PublisherOptions{};
  options.min_destinations = 1;  // or what nobody has had could be removed
  options.budget_bytes = before.budget_bytes;
  options.expire_after = before.expire_after;
  options.store = arguments.store;
  options.store_bytes = arguments.store_bytes.value_or(before.store_bytes);
  options.keep_last = options.keep_last || before.keep_last;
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

void close_store(const RawPublisher& publisher) {
  const std::uint64_t missed = publisher.stats().missed;
  publisher.close().or_throw();
  if (missed == 0) return;
  throw Exception{Errc::undelivered, fmt::format("all was handled but {} that the store has lost",
                                                 counted(missed, "message"))};
}

/// Without `has_input` it sends only what its store has.
void publish(const NetworkArguments& network, const PubArguments& arguments,
             const std::optional<StoreInfo>& existing, bool has_input,
             const std::stop_token& interrupt) {
  const std::stop_source give_up;
  const std::stop_callback on_interrupt{interrupt, [&] { give_up.request_stop(); }};
  const std::stop_token stop = give_up.get_token();
  const bool has_schema = !arguments.schema_file.empty();
  const bool has_store = !arguments.store.empty();
  const bool keeps_type =
      existing && !arguments.is_text && (!has_input || gives_type(*existing, arguments));
  const bool has_type = has_schema || keeps_type || arguments.is_text;
  WireType type = has_schema   ? schema_type(arguments)
                  : keeps_type ? existing->types.back().type
                               : wire_type(codecs::string);
  Lines lines{arguments.file, stop};
  // A bad name is refused now, not after the wait.
  PublisherOptions options = publisher_options(arguments);
  from_arguments([&] { return Bus{}.publisher<std::string>(arguments.topic, options); });
  options = with_store(std::move(options), arguments, existing);
  Bus bus = open_bus(network);
  const Wait patience =
      (arguments.timeout ? Wait{Seconds{*arguments.timeout}, stop} : Wait{stop}).started();
  if (!has_type && has_store && arguments.wait_for == 0) refuse_untyped_json(lines, arguments);
  if (!has_type && arguments.wait_for > 0) {
    Result<WireType> wanted = wanted_type(bus, network, arguments, patience);
    if (!wanted) throw nobody_came(wanted.code(), arguments);
    type = *std::move(wanted);
  }
  MessageText text{type};
  const RawPublisher publisher =
      bus.publisher<SharedBytes>(arguments.topic, codecs::raw(type), options);
  const std::uint64_t stored = has_store ? publisher.stored() : 0;
  std::optional<ResumedFile> file;
  if (has_store && has_input && is_resumable(arguments, stored)) {
    file.emplace(arguments, stored, lines, text);
  }
  const bool is_typed_in = has_input && arguments.file == "-" && ::isatty(STDIN_FILENO) != 0;
  std::optional<Activity> activity{std::in_place, bus, arguments.wait_for, !is_typed_in};

  if (const Status ready = publisher.wait_for_subscribers(arguments.wait_for, patience); !ready) {
    throw nobody_came(ready.code(), arguments);
  }
  std::optional<AbsenceLimit> limit;
  const bool only_stores = has_store && has_input && arguments.wait_for == 0 && !arguments.finish;
  if (arguments.timeout && !only_stores) {
    limit.emplace(bus, options.min_destinations > 0 || !options.required_groups.empty(), 0,
                  to_duration(*arguments.timeout), give_up);
  }
  const Status sent = !has_input ? Status{}
                      : file     ? file->send(publisher, stop)
                                 : send_lines(lines, text, publisher, stop);
  if (has_store && !sent && !publisher.stats().store->error.empty()) {
    abandon(bus);
    throw Exception{sent.code(), fmt::format("{}; it has taken {}", sent.error().message(),
                                             counted(publisher.stored(), "message"))};
  }
  const bool has_bad_line = !sent && sent.code() != Errc::cancelled;
  std::string message = has_bad_line ? lines.place() + ": " + sent.error().message() : "";
  // A stream that broke off gets no Stop, which would tell its readers that they have all of it.
  const Status delivered = only_stores                ? publisher.sync()
                           : has_bad_line             ? flush_before(message, publisher, stop)
                           : sent && arguments.finish ? publisher.finish(stop)
                                                      : publisher.flush(stop);
  limit.reset();
  activity.reset();
  const PublisherStats stats = publisher.stats();
  if (stats.unrouted > 0)
    note(fmt::format("{} had no subscriber", counted(stats.unrouted, "message")));
  if (has_input && sent && stats.sent == 0 && !(file && stored > 0))
    note("the input had no lines to send");
  if (sent && delivered) return has_store ? close_store(publisher) : void();

  const Error cause = sent ? delivered.error() : sent.error();
  if (cause.code() == Errc::cancelled) {
    message = interrupt.stop_requested() ? "interrupted" : "gave up waiting" + what_waits(stats);
  } else if (!has_bad_line) {
    message = cause.message();
  }
  if (delivered) {
    message += fmt::format("; {} {} before it", only_stores ? "stored" : "delivered",
                           counted(stats.sent - stats.unrouted, "message"));
  } else if (cause.code() != Errc::undelivered) {
    message +=
        "; " + (has_store ? "what is not yet handled stays in the store" : account_of_sending(bus));
  }
  abandon(bus);
  throw Exception{cause.code(), message};
}

}  // namespace

void pub(const NetworkArguments& network, const PubArguments& arguments,
         const std::stop_token& interrupt) {
  publish(network, arguments, existing_store(arguments), true, interrupt);
}

void store_send(const NetworkArguments& network, const PubArguments& arguments,
                const std::stop_token& interrupt) {
  const StoreInfo store = StoreFolder{arguments.store}.info().value();
  PubArguments whole = arguments;
  whole.topic = store.topic;
  publish(network, whole, store, false, interrupt);
}

}  // namespace towpath::cli
