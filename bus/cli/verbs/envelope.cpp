#include "envelope.hpp"

#include <fmt/format.h>

#include "format/text.hpp"
#include "times.hpp"

namespace towpath::cli {
namespace {

std::string arrival(const MessageInfo& info) {
  return timestamp(std::chrono::system_clock::now() - (Clock::now() - info.received_at()));
}

std::string in_quotes(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

double seconds_of(Duration span) { return std::chrono::duration<double>{span}.count(); }

}  // namespace

std::string id_text(MessageId id) { return fmt::format("{:016x}:{}", id.publisher, id.sequence); }

void append_json_headers(std::string& out, const Headers& headers) {
  out += fmt::format(R"("key":{},"traceparent":{},"expire_after":)", in_quotes(headers.key),
                     in_quotes(headers.traceparent));
  out += headers.expire_after ? fmt::to_string(seconds_of(*headers.expire_after)) : "null";
  out += R"(,"headers":[)";
  const char* separator = "";
  for (const auto& [name, value] : headers.user) {
    out += fmt::format("{}[{},{}]", separator, in_quotes(name), in_quotes(value));
    separator = ",";
  }
  out += "],";
}

void append_text_envelope(std::string& out, const MessageInfo& info, bool has_headers) {
  out += fmt::format("{} {} ", arrival(info), printable(info.topic()));
  if (!has_headers) return;
  const Headers headers = info.headers();
  out += fmt::format("id={} sent={} ", id_text(info.id()), timestamp(info.sent_at()));
  if (info.redelivered()) out += "redelivered ";
  if (!headers.key.empty()) out += fmt::format("key={} ", in_quotes(headers.key));
  if (!headers.traceparent.empty()) {
    out += fmt::format("traceparent={} ", in_quotes(headers.traceparent));
  }
  if (headers.expire_after)
    out += fmt::format("expire_after={}s ", seconds_of(*headers.expire_after));
  for (const auto& [name, value] : headers.user) {
    out += fmt::format("{}={} ", in_quotes(name), in_quotes(value));
  }
  out += "| ";
}

void append_json_envelope(std::string& out, const MessageInfo& info, bool has_headers) {
  out += fmt::format(R"({{"time":"{}","topic":{},)", arrival(info), in_quotes(info.topic()));
  if (has_headers) {
    out += fmt::format(R"("id":"{}","sent":"{}","redelivered":{},)", id_text(info.id()),
                       timestamp(info.sent_at()), info.redelivered());
    append_json_headers(out, info.headers());
  }
  out += R"("value":)";
}

}  // namespace towpath::cli
