#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>

#include "interop/relay/neighbours.hpp"
#include "protocol/calls/messages.hpp"

namespace towpath::relaying {

/// Offers each neighbour's methods to all the others, one for one, and passes calls between them.
/// So clients choose among the servers, retry and time out just as they do without a relay.
class Methods {
 public:
  Methods(Node& node, const Neighbours& neighbours) : node_{node}, neighbours_{neighbours} {}

  // In methods.cpp.

  void announce_all(Session& to) const;
  Status on_offer(Session& from, const wire::Offer& offer);
  void on_withdraw(const Session& from, const wire::Withdraw& withdraw);
  void on_misfit(const Session& from, const wire::Misfit& misfit) const;
  void on_end(const Session& session, const Error& why);

  // In methods_calls.cpp.

  Status on_request(Session& from, const protocol::Incoming& message);
  Status on_reply(const Session& from, const protocol::Incoming& message);
  Status on_note(const Session& from, const protocol::Incoming& message);

 private:
  using CallId = protocol::CallId;

  struct Method {
    std::uint32_t number = 0;
    Session* server = nullptr;
    std::uint32_t their_number = 0;
    /// Carries every request, so that the server sees them in the order of their ids.
    protocol::LaneId lane = protocol::control_lane;
    std::string name;
    protocol::Signature signature;
    std::uint32_t workers = 0;
  };
  /// A neighbour that has made calls.
  struct Client {
    Session* session = nullptr;
    /// Small replies pass large ones.
    std::array<protocol::LaneId, 2> reply_lanes = {};
    /// The relay's id for each of its open calls.
    std::unordered_map<CallId, CallId> calls = {};
    /// The last request read, by the method's number.
    std::map<std::uint32_t, CallId> last_calls = {};
  };
  /// One direction of a call's items.
  struct Stream {
    /// None until it is used.
    protocol::LaneId lane = protocol::control_lane;
    std::int64_t credit = 0;
    bool has_ended = false;
  };
  struct Call {
    CallId id = 0;
    Client* client = nullptr;
    CallId their_id = 0;
    Session* server = nullptr;
    std::uint32_t method = 0;
    protocol::LaneId request_lane = protocol::control_lane;
    Stream requests = {};
    Stream replies = {};
  };

  static void announce(const Method& method, Session& to);
  void withdraw(std::uint32_t number, const Loss* loss);
  template <typename Test>
  [[nodiscard]] std::vector<Call*> calls_that(Test test);

  Client& client_of(Session& session);
  Status pass_note(Call& call, protocol::NoteHead note, const protocol::Incoming& message);
  /// Each of these destroys the call.
  void reply(Call& call, protocol::ReplyHead head, ByteView headers, SharedBytes body);
  void fail(Call& call, const Error& why);
  void cancel(Call& call, std::uint32_t code);
  static void tell_cancel(const Call& call, std::uint32_t code);
  void erase(const Call& call);

  Node& node_;
  const Neighbours& neighbours_;
  Numbering numbering_;
  std::map<std::uint32_t, Method> methods_;
  std::map<Theirs, std::uint32_t> theirs_;
  std::unordered_map<const Session*, Client> clients_;
  std::unordered_map<CallId, Call> calls_;
  /// Apart from the ids of the bus's own calls.
  CallId last_id_ = CallId{1} << 62;
};

}  // namespace towpath::relaying
