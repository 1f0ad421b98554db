#include "protocol/calls/messages.hpp"

#include <fmt/core.h>

#include <limits>
#include <towpath/bus/headers.hpp>

#include "protocol/calls/items.hpp"
#include "protocol/wire/endian.hpp"
#include "runtime/slots.hpp"

namespace towpath::protocol {
namespace {

constexpr std::uint8_t note_head_bytes = 16;
constexpr std::size_t text_size_bytes = 4;

void store_span(std::byte* at, Duration span) noexcept {
  const std::chrono::nanoseconds whole = std::max(span, Duration::zero());
  store<std::uint64_t>(at, static_cast<std::uint64_t>(whole.count()));
}

Duration load_span(const std::byte* at) noexcept {
  constexpr std::uint64_t longest = std::numeric_limits<std::int64_t>::max();
  return std::chrono::nanoseconds{std::min(load<std::uint64_t>(at), longest)};
}

Status check_call_message(const Incoming& message, std::size_t head_bytes, std::size_t limit) {
  if (message.head.size() < head_bytes || message.head.size() > head_bytes + max_header_bytes) {
    return violation("a call's message has a head of the wrong size");
  }
  if (message.body.size() <= limit) return {};
  return violation(fmt::format("a call's message has {} bytes, over the limit of {}",
                               message.body.size(), limit));
}

Status check_items(ByteView records, std::size_t limit) {
  do {
    const std::optional<ByteView> item = take_record(records);
    if (!item) return violation("a batch of items ends inside one");
    if (item->size() > limit) {
      return violation(
          fmt::format("an item has {} bytes, over the limit of {}", item->size(), limit));
    }
  } while (!records.empty());
  return {};
}

void append_text(Bytes& out, std::string_view text) {
  out.resize(out.size() + text_size_bytes);
  store<std::uint32_t>(&out[out.size() - text_size_bytes], static_cast<std::uint32_t>(text.size()));
  append(out, as_bytes(text));
}

std::optional<std::string> take_text(ByteView& rest) {
  if (rest.size() < text_size_bytes) return std::nullopt;
  const std::size_t size = load<std::uint32_t>(rest.data());
  if (size > rest.size() - text_size_bytes) return std::nullopt;
  const std::string_view text = as_text(rest.subspan(text_size_bytes, size));
  rest = rest.subspan(text_size_bytes + size);
  return std::string{text};
}

}  // namespace

void Payload::assign(ByteView bytes, const SharedBytes* shared) {
  if (bytes.size() > small_.size()) {
    large_ = shared != nullptr ? *shared : detail::copy_to_slot(bytes);
    return;
  }
  put(bytes, small_.data());
  small_size_ = bytes.size();
  release();
}

void Payload::assign(const Incoming& message) {
  if (message.body.size() > small_.size()) {
    large_ = message.body_to_keep();
  } else {
    assign(message.body, nullptr);
  }
}

std::array<std::byte, request_head_bytes> packed(const RequestHead& head) noexcept {
  std::array<std::byte, request_head_bytes> bytes;
  store<std::uint64_t>(bytes.data(), head.call);
  store_span(&bytes[8], head.remaining);
  store<std::uint32_t>(&bytes[16], head.method);
  store<std::uint32_t>(&bytes[20], head.credit);
  return bytes;
}

std::array<std::byte, reply_head_bytes> packed(const ReplyHead& head) noexcept {
  std::array<std::byte, reply_head_bytes> bytes;
  store<std::uint64_t>(bytes.data(), head.call);
  store_span(&bytes[8], head.queue_time);
  store_span(&bytes[16], head.run_time);
  store<std::uint32_t>(&bytes[24], head.load);
  store<std::uint32_t>(&bytes[28], static_cast<std::uint8_t>(head.ending));
  return bytes;
}

Message request_message(const RequestHead& head, SharedBytes headers, SharedBytes body) {
  Message message{
      MessageKind::request, request_head_bytes, {}, std::move(headers), std::move(body)};
  put(packed(head), message.fixed.data());
  return message;
}

Message reply_message(const ReplyHead& head, SharedBytes headers, SharedBytes body) {
  Message message{MessageKind::reply, reply_head_bytes, {}, std::move(headers), std::move(body)};
  put(packed(head), message.fixed.data());
  return message;
}

Message note_message(const NoteHead& head, SharedBytes body) {
  Message message{
      .kind = MessageKind::call_note, .fixed_size = note_head_bytes, .body = std::move(body)};
  store<std::uint64_t>(message.fixed.data(), head.call);
  store<std::uint32_t>(&message.fixed[8], head.amount);
  store<std::uint8_t>(&message.fixed[12], static_cast<std::uint8_t>(head.kind));
  store<std::uint8_t>(&message.fixed[13], head.is_from_server ? 1 : 0);
  return message;
}

Result<RequestHead> parse_request(const Incoming& message, std::size_t max_message_bytes,
                                  ByteView& headers) {
  if (Status sound = check_call_message(message, request_head_bytes, max_message_bytes); !sound) {
    return sound.error();
  }
  headers = message.head.subspan(request_head_bytes);
  return RequestHead{.call = load<std::uint64_t>(message.head.data()),
                     .remaining = load_span(&message.head[8]),
                     .method = load<std::uint32_t>(&message.head[16]),
                     .credit = load<std::uint32_t>(&message.head[20])};
}

Result<ReplyHead> parse_reply(const Incoming& message, std::size_t max_message_bytes,
                              ByteView& headers) {
  if (message.head.size() < reply_head_bytes) return violation("a reply's head is short");
  const auto ending = static_cast<Ending>(message.head[28]);
  const std::size_t limit = ending == Ending::replied ? max_message_bytes : max_error_bytes;
  if (Status sound = check_call_message(message, reply_head_bytes, limit); !sound) {
    return sound.error();
  }
  headers = message.head.subspan(reply_head_bytes);
  return ReplyHead{.call = load<std::uint64_t>(message.head.data()),
                   .queue_time = load_span(&message.head[8]),
                   .run_time = load_span(&message.head[16]),
                   .load = load<std::uint32_t>(&message.head[24]),
                   .ending = ending > Ending::declined ? Ending::failed : ending};
}

Result<NoteHead> parse_note(const Incoming& message, std::size_t max_message_bytes) {
  if (message.head.size() < note_head_bytes) return violation("a note's head is short");
  const auto kind = static_cast<NoteHead::Kind>(message.head[12]);
  const bool is_batch = kind == NoteHead::Kind::items;
  Status sound = check_call_message(message, note_head_bytes,
                                    is_batch ? max_item_batch_bytes : max_message_bytes);
  if (sound && is_batch) sound = check_items(message.body, max_message_bytes);
  if (!sound) return sound.error();
  return NoteHead{.call = load<std::uint64_t>(message.head.data()),
                  .amount = load<std::uint32_t>(&message.head[8]),
                  .kind = kind,
                  .is_from_server = (load<std::uint8_t>(&message.head[13]) & 1) != 0};
}

SharedBytes error_body(const Error& error) {
  Bytes body{static_cast<std::byte>(error.code())};
  append_text(body, error.message().substr(0, max_error_bytes / 2));
  for (const auto& [name, value] : error.details()) {
    if (body.size() + 2 * text_size_bytes + name.size() + value.size() > max_error_bytes) continue;
    append_text(body, name);
    append_text(body, value);
  }
  return SharedBytes{std::move(body)};
}

Error read_error(ByteView body) {
  if (body.empty()) return Errc::failed;
  ByteView rest = body.subspan(1);
  std::string message = take_text(rest).value_or("");
  Error::Details details;
  while (std::optional<std::string> name = take_text(rest)) {
    std::optional<std::string> value = take_text(rest);
    if (!value) break;
    details.emplace_back(std::move(*name), std::move(*value));
  }
  return {static_cast<Errc>(body[0]), std::move(message), std::move(details)};
}

Error too_large(std::string_view what, std::size_t size, std::size_t limit) {
  return Error{Errc::limit_exceeded,
               fmt::format("the {} has {} bytes, over the limit of {}; send it in parts, or raise "
                           "BusOptions::max_message_bytes at both ends",
                           what, size, limit)};
}

}  // namespace towpath::protocol
