#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <towpath/bus/calls/options.hpp>
#include <towpath/bus/stats.hpp>
#include <vector>

#include "protocol/calls/call_table.hpp"
#include "protocol/calls/deadlines.hpp"
#include "protocol/calls/pipe.hpp"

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

  CallId id_ = 0;
  std::shared_ptr<Incall> next_in_table_;
  Callee* callee_ = nullptr;
  Visitor* visitor_ = nullptr;  // null once no reply is wanted
};

/// One served method: it admits calls, times them and sends their replies.
///
/// Invariant: each call given to the owner comes back through `finish` once, and counts against the
/// limits until then, even if its caller has gone.
class Callee {
 public:
  /// None of these may call back.
  class Owner {
   public:
    /// An empty call, with a pipe if the method has a stream.
    virtual std::shared_ptr<Incall> make_call() = 0;
    virtual void on_call(std::shared_ptr<Incall> call) = 0;
    /// `Incall::dropped` has been set.
    virtual void on_dropped(const std::shared_ptr<Incall>& call) = 0;

   protected:
    ~Owner() = default;
  };

  Callee(Callees& service, Owner& owner, std::string method, Signature signature,
         const ServerOptions& options, std::size_t workers);

  void open();
  void finish(const std::shared_ptr<Incall>& call);
  /// Takes no more calls; those on their way go elsewhere.
  void withdraw();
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

 private:
  [[nodiscard]] std::uint32_t reported_load() const noexcept;
  static void send_reply(Incall& call, Message reply);
  std::shared_ptr<Incall> release(Incall& call);

  Callees& service_;
  Owner& owner_;
  const std::string method_;
  const Signature signature_;
  const std::size_t max_calls_;
  const std::size_t budget_bytes_;
  const std::uint32_t workers_;

  std::uint32_t number_ = 0;  // 0 unless it is on offer
  Deadlines deadlines_;
  std::size_t pending_ = 0;
  std::size_t pending_bytes_ = 0;
  std::size_t awaited_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t failed_ = 0;
};

}  // namespace towpath::protocol
