#include <fmt/format.h>
#include <unistd.h>

#include "format/message_text.hpp"
#include "network.hpp"
#include "shell/console.hpp"
#include "shell/lines.hpp"
#include "shell/output.hpp"

namespace towpath::cli {
namespace {

/// All of stdin, without its last line's end; nothing if that is a terminal.
std::string piped_value(const std::stop_token& stop) {
  if (::isatty(STDIN_FILENO) != 0) return {};
  Lines lines{"-", stop};
  std::string value;
  Result<std::string_view> line = lines.next();
  for (; line; line = lines.next()) {
    value.append(*line).append("\n");
    if (value.size() > max_line_bytes)
      throw Exception{Errc::limit_exceeded, "the value is over 64 MiB"};
  }
  if (line.code() != Errc::closed) {
    throw Exception{line.code(), lines.place() + ": " + line.error().message()};
  }
  if (!value.empty()) value.pop_back();
  return value;
}

MethodType learn_type(Bus& bus, const std::string& method, const Wait& wait) {
  const auto any = from_arguments(
      [&] { return bus.client<SharedBytes, SharedBytes>(method, codecs::raw(), codecs::raw()); });
  Result<MethodType> type = any.wait_for_server(for_a_moment(wait));
  if (type.code() == Errc::timed_out) {
    note(fmt::format("waiting for a server of {}", method));
    type = any.wait_for_server(wait);
  }
  if (type.code() == Errc::type_mismatch) {
    throw Exception{
        type.code(),
        fmt::format("{} takes or gives a stream, and `call` makes single calls only", method)};
  }
  if (!type) {
    throw Exception{
        type.code(),
        fmt::format("gave up waiting for a server of {}; `towpath info` lists a peer's methods",
                    method)};
  }
  return *std::move(type);
}

}  // namespace

void call(const NetworkArguments& network, const CallArguments& arguments,
          const std::stop_token& stop) {
  const Output output{stop};
  const std::string value = arguments.value ? *arguments.value : piped_value(stop);
  Bus bus = open_bus(network);
  const Wait deadline = Wait{Seconds{arguments.timeout}, stop}.started();
  const MethodType type = learn_type(bus, arguments.method, deadline);
  MessageText request_text{type.request};
  const bool is_left_out = value.empty() && request_text.form() == MessageText::Form::objects;
  const Result<SharedBytes> request =
      request_text.parse(is_left_out ? std::string_view{"{}"} : value)
          .transform(SharedBytes::copy_of);
  if (!request) {
    throw Exception{request.code(), fmt::format("{} takes {}: {}", arguments.method,
                                                type.request.name, request.error().message())};
  }

  // With the types named, the call cannot reach a server that would misread it.
  const auto client = bus.client<SharedBytes, SharedBytes>(
      arguments.method, codecs::raw(type.request), codecs::raw(type.reply));
  const Result<SharedBytes> reply = client.call(*request, deadline).result();
  if (!reply) {
    std::string message =
        fmt::format("{} ended with {}", arguments.method, to_string(reply.code()));
    if (reply.error().message() != to_string(reply.code()))
      message += ": " + reply.error().message();
    for (const auto& [name, detail] : reply.error().details())
      message += fmt::format("; {} = {}", name, detail);
    throw Exception{reply.code(), message};
  }
  const TextStyle style = output.is_terminal() ? TextStyle::printable : TextStyle::verbatim;
  std::string line;
  MessageText{type.reply, style}.append(line, reply->view()).or_throw();
  output.print(line + '\n');
}

}  // namespace towpath::cli
