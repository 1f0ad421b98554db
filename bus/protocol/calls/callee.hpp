#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <towpath/bus/calls/options.hpp>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/calls/call_table.hpp"
#include "protocol/calls/deadlines.hpp"
#include "protocol/calls/pipe.hpp"
#include "runtime/budget.hpp"

namespace towpath::protocol {

class Callee;
class Callees;
struct Visitor;

/// A call at the end that serves it.
class Incall : public Timed {
 public:
  // These never change once the owner has the call.
  Payload request;
  SharedBytes headers;
  Time arrived;
  Time deadline;
  std::shared_ptr<const Peer> peer;
  std::shared_ptr<Pipe> pipe;

  // The owner fills these in, and then calls `Callee::finish`.
  Ending ending = Ending::replied;
  /// For `failed`, an `error_body`.
  Payload reply;
  SharedBytes reply_headers;
  Duration queue_time = {};
  Duration run_time = {};

  /// Why no reply is wanted any more; `ok` while one is. Any thread may read it.
  std::atomic<Errc> dropped{Errc::ok};

 private:
  friend class Callee;
  friend class Callees;
  friend class CallTable<Incall>;
  enum class Stage : std::uint8_t { with_owner, parked, reply_held };

  Stage stage_ = Stage::with_owner;
  CallId id_ = 0;
  std::shared_ptr<Incall> next_in_table_;
  Callee* callee_ = nullptr;
  Visitor* visitor_ = nullptr;  // null once no reply is wanted
};

/// One served method: it admits calls, times them and sends their replies.
///
/// A reply that its link has no room for is *held* here, where it can still expire. While a caller
/// has many held, its calls that have not started are *parked*, so it slows nobody else.
///
/// Invariant: each call given to the owner comes back once, through `finish` or `take_back`. It
/// counts against the limits until `finish`, even if its caller has gone.
class Callee {
 public:
  using Calls = std::deque<std::shared_ptr<Incall>>;

  /// None of these may call back.
  class Owner {
   public:
    /// An empty call, with a pipe if the method has a stream.
    virtual std::shared_ptr<Incall> make_call() = 0;
    virtual void on_call(std::shared_ptr<Incall> call) = 0;
    /// `Incall::dropped` has been set.
    virtual void on_dropped(const std::shared_ptr<Incall>& call) = 0;
    /// Gives up the calls from `caller` that are neither started nor dropped, oldest first.
    virtual Calls take_back(const Peer& caller) = 0;

   protected:
    ~Owner() = default;
  };

  Callee(Callees& service, Owner& owner, std::string method, Signature signature,
         const ServerOptions& options, std::size_t workers);

  void open();
  void finish(const std::shared_ptr<Incall>& call);
  /// Takes no more calls; those on their way go elsewhere.
  void withdraw();
  /// Gives the owner every parked call.
  void unpark_all();
  /// Withdraws, and fails the calls that await a reply. It must precede destruction.
  void close();

  /// Calls that have yet to be finished, and those of them whose caller is waiting.
  [[nodiscard]] std::size_t pending() const noexcept { return pending_; }
  [[nodiscard]] std::size_t awaited() const noexcept { return awaited_; }
  [[nodiscard]] std::vector<std::shared_ptr<Incall>> awaited_calls() const;
  [[nodiscard]] MethodStats stats() const;

  // For the service.

  [[nodiscard]] const std::string& method() const noexcept { return method_; }
  void announce(Session& session) const;
  void on_request(Visitor& visitor, const RequestHead& head, ByteView headers,
                  const Incoming& message);
  void drop(Incall& call, Errc why);
  void on_room(Visitor& visitor);

 private:
  /// What waits for one caller's link. It exists only while some reply is held.
  struct Arrears {
    /// For the quick lane, and the bulk lane.
    std::array<std::map<CallId, std::shared_ptr<Incall>>, 2> replies = {};
    std::size_t bytes = 0;
    bool is_parking = false;
    Calls parked = {};  // by id
  };

  [[nodiscard]] std::uint32_t reported_load() const noexcept;
  [[nodiscard]] ReplyHead reply_head(const Incall& call) const noexcept;
  void send_reply(const std::shared_ptr<Incall>& call);
  std::shared_ptr<Incall> release(Incall& call);

  // In callee_arrears.cpp.
  /// Whether the reply of a finished call must be held.
  [[nodiscard]] bool must_wait(const Incall& call) const;
  /// Whether there is room to hold it.
  [[nodiscard]] Status check_budget(const Incall& call) const;
  void hold(const std::shared_ptr<Incall>& call);
  void forget_held(Incall& call);
  void send_all_held();
  /// Holds the call back while its caller is slow to read. False if it may start.
  bool park(const std::shared_ptr<Incall>& call);
  void unpark(Incall& call);
  void unpark(Arrears& arrears);

  Callees& service_;
  Owner& owner_;
  const std::string method_;
  const Signature signature_;
  const std::size_t max_calls_;
  const std::uint32_t workers_;

  std::uint32_t number_ = 0;  // 0 unless it is on offer
  bool is_closed_ = false;
  Deadlines deadlines_;
  std::size_t pending_ = 0;
  detail::ByteBudget request_bytes_;
  std::size_t awaited_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t failed_ = 0;

  std::map<std::uint32_t, Arrears> arrears_;  // by epoch
  std::size_t held_ = 0;
  detail::ByteBudget held_bytes_;
};

}  // namespace towpath::protocol
