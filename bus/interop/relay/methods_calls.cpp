// A call's messages, each passed on under the id that the other end knows it by. What would break
// the protocol there is refused here, where it costs only its sender's session.
#include <fmt/core.h>

#include "interop/relay/methods.hpp"
#include "protocol/calls/pipe.hpp"

namespace towpath::relaying {
namespace {

using protocol::Ending;
using protocol::NoteHead;

/// With this much waiting for a server or a client, further calls are refused as overloaded.
constexpr std::size_t most_queued_for_calls = std::size_t{64} << 20;
/// With this much waiting for a client, further replies to it become errors.
constexpr std::size_t most_queued_replies = 4 * most_queued_for_calls;
constexpr std::size_t largest_small_reply = std::size_t{64} << 10;

SharedBytes kept(ByteView headers) {
  return headers.empty() ? SharedBytes{} : SharedBytes::copy_of(headers);
}

}  // namespace

Methods::Client& Methods::client_of(Session& session) {
  const auto [entry, is_new] = clients_.try_emplace(&session);
  if (is_new) entry->second = {&session, {session.new_lane(), session.new_lane()}};
  return entry->second;
}

Status Methods::on_request(Session& from, const protocol::Incoming& message) {
  ByteView headers;
  Result<protocol::RequestHead> head =
      protocol::parse_request(message, node_.config().max_message_bytes, headers);
  if (!head) return head.error();
  const auto known = methods_.find(head->method);
  if (known == methods_.end()) return {};  // the Withdraw on its way sends the call elsewhere
  const Method& method = known->second;
  Session& server = *method.server;

  Client& client = client_of(from);
  CallId& last = client.last_calls[method.number];
  if (&server == &from || head->call <= last ||
      !client.calls.emplace(head->call, last_id_ + 1).second) {
    return protocol::violation("it numbered a call out of turn");
  }
  last = head->call;
  const CallId id = ++last_id_;
  Call& call = calls_[id] = {.id = id,
                             .client = &client,
                             .their_id = head->call,
                             .server = &server,
                             .method = method.number,
                             .request_lane = method.lane,
                             .replies = {.credit = head->credit}};

  const std::size_t small_replies = from.bytes_in(client.reply_lanes[0]);
  if (small_replies > 2 * most_queued_replies) {
    return protocol::violation("it calls faster than it reads the refusals");
  }
  const std::size_t replies = small_replies + from.bytes_in(client.reply_lanes[1]);
  if (const Status permitted =
          protocol::check_peer(node_, from, protocol::Right::call, method.name);
      !permitted) {
    fail(call, permitted.error());
  } else if (const Status fits = protocol::check_size("request", message.body.size(),
                                                      server.peer().max_message_bytes);
             !fits) {
    fail(call, fits.error());
  } else if (std::max(replies, server.bytes_in(method.lane)) > most_queued_for_calls) {
    reply(call, {.ending = Ending::overloaded}, {}, {});
  } else {
    head->call = id;
    head->method = method.their_number;
    if (!server.send_copy({message.kind, packed(*head), headers, message.body})) {
      server.send(method.lane, request_message(*head, kept(headers), message.body_to_keep()));
    }
  }
  return {};
}

Status Methods::on_reply(const Session& from, const protocol::Incoming& message) {
  ByteView headers;
  const Result<protocol::ReplyHead> head =
      protocol::parse_reply(message, node_.config().max_message_bytes, headers);
  if (!head) return head.error();
  const auto known = calls_.find(head->call);
  if (known == calls_.end() || known->second.server != &from) return {};
  Call& call = known->second;
  const Session& client = *call.client->session;
  const std::size_t size = head->ending == Ending::replied ? message.body.size() : 0;
  const std::size_t queued =
      client.bytes_in(call.client->reply_lanes[0]) + client.bytes_in(call.client->reply_lanes[1]);
  if (const Status fits = protocol::check_size("reply", size, client.peer().max_message_bytes);
      !fits) {
    fail(call, fits.error());
  } else if (queued > most_queued_replies) {
    fail(call, {Errc::limit_exceeded,
                fmt::format("the call ran, but relay {} already holds {} bytes of replies for this "
                            "client; make fewer such calls at once",
                            node_.config().name, queued)});
  } else {
    reply(call, *head, headers, message.body_to_keep());
  }
  return {};
}

Status Methods::on_note(const Session& from, const protocol::Incoming& message) {
  const Result<NoteHead> note = protocol::parse_note(message, node_.config().max_message_bytes);
  if (!note) return note.error();
  if (note->is_from_server) {
    const auto known = calls_.find(note->call);
    const bool is_open = known != calls_.end() && known->second.server == &from;
    return is_open ? pass_note(known->second, *note, message) : Status{};
  }
  const auto client = clients_.find(&from);
  if (client == clients_.end()) return {};
  const auto id = client->second.calls.find(note->call);
  if (id == client->second.calls.end()) return {};
  Call& call = calls_.at(id->second);
  if (note->kind != NoteHead::Kind::cancel) return pass_note(call, *note, message);
  cancel(call, note->amount);
  return {};
}

Status Methods::pass_note(Call& call, NoteHead note, const protocol::Incoming& message) {
  Session& to = note.is_from_server ? *call.client->session : *call.server;
  Stream& stream = note.is_from_server ? call.replies : call.requests;
  note.call = note.is_from_server ? call.their_id : call.id;
  if (note.kind == NoteHead::Kind::credit) {
    std::int64_t& credit = (note.is_from_server ? call.requests : call.replies).credit;
    credit = std::min(credit + note.amount, std::int64_t{1} << 62);
    to.send(protocol::control_lane, note_message(note));
    return {};
  }
  if (stream.lane == protocol::control_lane) stream.lane = to.new_lane();
  if (note.kind == NoteHead::Kind::end) {
    if (!note.is_from_server && !std::exchange(stream.has_ended, true))
      to.send(stream.lane, note_message(note));
    return {};
  }
  const bool is_batch = note.kind == NoteHead::Kind::items;
  if (!is_batch && note.kind != NoteHead::Kind::item) return {};

  const SharedBytes body = message.body_to_keep();
  const bool is_split = is_batch && !to.has(protocol::feature_item_batches);
  ByteView rest = body;
  for (bool has_more = !is_batch || !rest.empty(); has_more; has_more = is_batch && !rest.empty()) {
    const ByteView item = is_batch ? protocol::take_record(rest).value_or(ByteView{}) : rest;
    if (stream.credit <= 0 || stream.has_ended)
      return protocol::violation("it streams without credit");
    stream.credit -= static_cast<std::int64_t>(item.size()) + protocol::item_overhead;
    if (const Status fits = protocol::check_size("item", item.size(), to.peer().max_message_bytes);
        !fits) {
      tell_cancel(call, static_cast<std::uint32_t>(Errc::cancelled));
      fail(call, fits.error());
      return {};
    }
    if (is_split) {
      to.send(stream.lane,
              protocol::note_message({note.call, 0, NoteHead::Kind::item, note.is_from_server},
                                     {body.owner(), item}));
    }
  }
  if (!is_split) to.send(stream.lane, note_message(note, body));
  return {};
}

// Ending

void Methods::reply(Call& call, protocol::ReplyHead head, ByteView headers, SharedBytes body) {
  Session& client = *call.client->session;
  head.call = call.their_id;
  if (!client.send_copy({protocol::MessageKind::reply, packed(head), headers, body})) {
    // It follows the stream's items, if there were any.
    const protocol::LaneId lane =
        call.replies.lane != protocol::control_lane
            ? call.replies.lane
            : call.client->reply_lanes[body.size() > largest_small_reply ? 1 : 0];
    client.send(lane, reply_message(head, kept(headers), std::move(body)));
  }
  erase(call);
}

void Methods::fail(Call& call, const Error& why) {
  reply(call, {.ending = Ending::failed}, {}, protocol::error_body(why));
}

void Methods::tell_cancel(const Call& call, std::uint32_t code) {
  call.server->send(call.request_lane,
                    protocol::note_message({call.id, code, NoteHead::Kind::cancel}));
}

void Methods::cancel(Call& call, std::uint32_t code) {
  tell_cancel(call, code);
  if (call.replies.lane != protocol::control_lane) call.client->session->discard(call.replies.lane);
  erase(call);
}

void Methods::erase(const Call& call) {
  if (call.requests.lane != protocol::control_lane) call.server->discard(call.requests.lane);
  call.client->calls.erase(call.their_id);
  const CallId id = call.id;
  calls_.erase(id);
}

}  // namespace towpath::relaying
