#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <towpath/bus/calls/options.hpp>
#include <vector>

#include "protocol/calls/call_table.hpp"
#include "protocol/calls/deadlines.hpp"
#include "protocol/calls/offers.hpp"
#include "protocol/calls/pipe.hpp"
#include "runtime/budget.hpp"

namespace towpath::protocol {

class Caller;
class Callers;

/// A call at the end that makes it.
class Outcall : public Timed {
 public:
  /// The request; after a success, the reply.
  Payload payload;
  /// A header block, likewise.
  SharedBytes headers;
  Time deadline = Time::max();
  /// Only for a method with a stream.
  std::shared_ptr<Pipe> pipe;

  Status outcome;
  Duration queue_time = {};
  Duration run_time = {};
  /// Where it was last sent.
  std::shared_ptr<Offer> offer;

 private:
  friend class Caller;
  friend class Callers;
  friend class CallTable<Outcall>;
  enum class Stage : std::uint8_t { fresh, cancelled_early, waiting, resting, sent, finished };

  Stage stage_ = Stage::fresh;
  bool may_have_run_ = false;
  std::uint32_t attempts_ = 0;
  CallId id_ = 0;
  Time sent_at_;
  std::shared_ptr<Outcall> next_in_table_;
  Caller* caller_ = nullptr;
  std::size_t cost_ = 0;
  std::list<std::shared_ptr<Outcall>>::iterator place_;  // while waiting or resting
};

/// The calls of one client: it picks their servers, times them and retries them.
///
/// Invariant: a call that was started is waiting for a server, resting before a retry or sent,
/// until its one `on_finished`. It is sent again only if it never started, or retries were asked
/// for.
class Caller {
 public:
  /// Neither of these may call back.
  class Owner {
   public:
    virtual void on_finished(std::shared_ptr<Outcall> call) = 0;
    virtual void on_servers_changed() {}

   protected:
    ~Owner() = default;
  };

  Caller(Callers& service, Owner& owner, std::string method, Signature signature,
         const ClientOptions& options);

  /// Joins the service, and hears of the servers that there are.
  void open();
  void start(std::shared_ptr<Outcall> call);
  /// Harmless after the outcome; before `start`, it takes effect there.
  void cancel(Outcall& call);
  void fail_all(const Error& why);
  /// Cancels every call, refuses later ones, and leaves the service. It must precede destruction.
  void close();

  [[nodiscard]] std::size_t open_calls() const noexcept { return open_calls_; }
  /// Whether its servers, going by the first, are reached through shared memory.
  [[nodiscard]] bool is_in_memory() const noexcept {
    return !servers_.empty() && servers_.front()->session->is_in_memory();
  }
  /// A server that fits; or, if there are only others, why they do not; or nothing yet.
  [[nodiscard]] std::optional<Result<std::shared_ptr<const Offer>>> server() const;
  /// Says that no server offers the method, and which of the peers' methods may have been meant.
  [[nodiscard]] std::string describe_absence(std::string_view when) const;

  // For the service.

  [[nodiscard]] const std::string& method() const noexcept { return method_; }
  void on_offer(const std::shared_ptr<Offer>& offer);
  void on_withdrawn(const Offer& offer);
  void on_room();
  void on_reply(Outcall& call, const ReplyHead& head, ByteView headers, const Incoming& message);
  /// The server has said that it will never start `call`.
  void on_declined(Outcall& call);
  void on_lost(Outcall& call, const Error& why);

 private:
  static constexpr Duration first_patience = std::chrono::seconds{10};

  struct Misfit {
    const Offer* offer;
    Error why;
  };

  [[nodiscard]] Status check_fit(const Offer& offer) const;
  void route(std::shared_ptr<Outcall> call);
  void route_waiting();
  void send(std::shared_ptr<Outcall> call, const std::shared_ptr<Offer>& offer);
  void enqueue(std::shared_ptr<Outcall> call, Outcall::Stage stage);
  /// Takes a call out of its stage.
  std::shared_ptr<Outcall> take(Outcall& call);
  void retry_or_fail(Outcall& call, Error why);
  /// `why`, which says that the call never ran, unless an earlier attempt may have.
  [[nodiscard]] Error refusal(const Outcall& call, Error why) const;
  void on_due(Outcall& call);
  void time_out(Outcall& call);
  void give_up(Outcall& call, Error why);
  void finish(std::shared_ptr<Outcall> call, Status outcome);

  // What calls wait for, in caller_waits.cpp.
  [[nodiscard]] Error expiry(const Outcall& call) const;
  [[nodiscard]] std::string describe_wait(const Outcall& call, std::string_view when) const;
  void note_progress();
  void check_progress();

  Callers& service_;
  Owner& owner_;
  const std::string method_;
  const Signature signature_;
  const ClientOptions options_;

  Offers servers_;
  std::vector<Misfit> misfits_;
  std::list<std::shared_ptr<Outcall>> waiting_;
  std::list<std::shared_ptr<Outcall>> resting_;
  Deadlines deadlines_;
  Followup route_;
  std::size_t open_calls_ = 0;
  detail::ByteBudget open_bytes_{options_.budget_bytes};
  bool awaits_room_ = false;
  bool is_closed_ = false;

  Timer progress_check_;
  Time progress_at_;
  /// How long without progress is worth an event. It doubles with each, so that a method whose
  /// calls always take long soon raises none.
  Duration patience_ = first_patience;
  std::optional<Error> last_failure_;
};

}  // namespace towpath::protocol
