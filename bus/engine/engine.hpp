#pragma once

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <towpath/bus/bus_options.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <towpath/runtime/detail/thread.hpp>
#include <vector>

#include "engine/callbacks.hpp"
#include "engine/participant.hpp"
#include "engine/reader_role.hpp"
#include "protocol/calls/callees.hpp"
#include "protocol/calls/callers.hpp"
#include "protocol/inspection.hpp"
#include "protocol/session/key_service.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/subscription_table.hpp"
#include "transport/transport.hpp"

namespace towpath::detail {

/// Drives the protocol with real sockets, threads and time. The bus and its handles share it.
///
/// One mutex guards all protocol state. Whichever thread has an input takes a `Step` and sends what
/// comes of it, so a message on an idle link needs no hand-off; the I/O thread only brings in
/// time, and frames while nobody has the `ReaderRole`. Work comes in batches, so the mutex is taken
/// once for many messages.
class Engine final : public std::enable_shared_from_this<Engine>, private protocol::Driver {
  /// Jobs for after the unlock. The first few need no allocation.
  class Deferred {
   public:
    void add(Job job);
    void move_to(Deferred& other) noexcept;
    void run();
    /// From within a job: runs those that this thread has yet to get to.
    static void run_rest();

   private:
    void run_remaining();

    static thread_local Deferred* running_;
    Deferred* outer_ = nullptr;
    std::size_t next_ = 0;
    std::array<Job, 4> first_;
    std::size_t count_ = 0;
    std::vector<Job> more_;
  };

 public:
  /// Holds the lock. Its end lets the protocol react, unlocks, and runs what was deferred.
  class Step {
   public:
    explicit Step(Engine& engine);
    ~Step();
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    Engine& engine_;
  };

  [[nodiscard]] static std::shared_ptr<Engine> make(BusOptions options);
  explicit Engine(BusOptions options);
  ~Engine() override;

  // For any thread, without the lock.

  /// The lock alone, for looking without touching.
  [[nodiscard]] std::unique_lock<std::mutex> lock() const { return std::unique_lock{mutex_}; }
  template <typename F>
  auto look(F function) const {
    const auto held = lock();
    return function();
  }
  template <typename F>
  auto in_step(F function) {
    const Step step{*this};
    return function();
  }
  /// This is a forked child, where the lock may be held for ever and no thread of ours exists.
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != fork_generation(); }
  [[nodiscard]] static Error inherited_error();
  void require_own_process() const;
  [[nodiscard]] Duration linger() const noexcept { return linger_; }
  [[nodiscard]] std::size_t max_message_bytes() const noexcept {
    return node_.config().max_message_bytes;
  }

  /// Has this thread read the sockets itself, if its next wait is for the bus or in an idle pool.
  void expect() const noexcept { expect_from(poll_source_); }
  [[nodiscard]] ReaderRole& reader_role() const noexcept { return *reader_role_; }
  /// For the reader_role: a thread is about to wait, so what has gathered will not grow.
  void end_gathering();
  /// For the reader_role, which it gives up.
  void read_as_reader(std::unique_lock<std::mutex> reader_role);

  std::string listen(std::string_view address);
  void connect(std::string_view address, const ConnectOptions& options, bool all);
  Status disconnect(std::string_view address, const Wait& wait);
  Status wait_for_peers(std::size_t count, const Wait& wait);
  [[nodiscard]] Stats stats();
  Result<std::vector<Stats>> peer_stats(const Wait& wait);
  Result<std::vector<Forgotten>> forget_group(std::string_view pattern, std::string_view group,
                                              const Wait& wait);
  /// Waits until `holds()`, which runs under the lock.
  Status await_that(const Wait& wait, Function<bool()> holds);
  Status close(const Wait& wait);
  /// Closes as a destructor does.
  void close_lingering() noexcept;

  // Within a step.

  [[nodiscard]] protocol::Node& node() noexcept { return node_; }
  /// Throws once the bus is closed.
  [[nodiscard]] transport::Transport& sockets();
  [[nodiscard]] protocol::KeyService& key_service() noexcept { return key_service_; }
  [[nodiscard]] protocol::PublisherTable& publishers() noexcept { return publishers_; }
  [[nodiscard]] protocol::SubscriptionTable& subscribers() noexcept { return subscribers_; }
  [[nodiscard]] protocol::Callers& callers() noexcept { return callers_; }
  [[nodiscard]] protocol::Callees& callees() noexcept { return callees_; }
  [[nodiscard]] Callbacks& callbacks() noexcept { return callbacks_; }
  [[nodiscard]] std::uint64_t random_id() { return random_(); }

  /// Runs `job` on this thread once it has unlocked. Wake-ups and promises go through here.
  void defer(Job job) { deferred_.add(std::move(job)); }
  void notify(std::shared_ptr<Signal> signal);

  /// Has an enlisted participant `catch_up` when a thread waits for the bus, or in a moment.
  void gather(Participant& participant);

  /// Throws unless another handle may be made, of a `kind` that there are `count` of.
  void require_room(std::string_view kind, std::size_t count) const;
  /// Keeps `participant` alive until `discharge` or the close.
  void enlist(std::shared_ptr<Participant> participant);
  void discharge(Participant& participant);

  /// When a destructor that starts now gives up waiting for a peer that has never come. Handles
  /// destroyed one after another share one linger, so that an exit stays bounded however many.
  [[nodiscard]] Time absence_deadline();
  void note_absence_ended() { absence_ended_ = node_.now(); }

 private:
  enum class State { open, closing, closed };
  /// A run of failures to connect to one address.
  struct Outage {
    Time since;
    Errc raised = Errc::ok;
  };

  void send(protocol::LinkId link, const protocol::Packet& packet) override;
  void drop(protocol::LinkId link) override;
  void confirm(protocol::LinkId link) override;
  void raise(Event event) override;
  std::uint64_t bytes_received(protocol::LinkId link) override;
  bool accepts(const std::string& key, bool is_dialled) override;
  void expect_key(const std::string& key) override;

  void send_outgoing();
  void send_gathered();
  void start_io();
  void run_io();
  void replace_io_thread();
  void take_in(transport::Transport& sockets, std::unique_lock<std::mutex> reader_role);
  void apply(transport::LinkEvent& event, const Result<protocol::Frame>* frame);
  /// Has the roll call wait for these in place of `name`, and of its earlier addresses.
  void follow_replicas(const std::string& name, std::vector<std::string> addresses);
  bool is_news(const Event& event);
  void require_open() const;
  [[nodiscard]] std::shared_ptr<transport::Transport> open_transport() const;
  [[nodiscard]] Stats gather_stats() const;

  /// Waits for a peer, has `ask()` begin a survey, and waits for all its answers.
  Result<protocol::Inspection::Survey> survey(const Wait& wait, Function<std::uint64_t()> ask);
  Status shut_down(const Wait& wait, bool is_destructor);
  Status await_outcomes(const Wait& wait, std::thread::id closer);
  Status await_each(const Wait& wait, Function<bool(const Participant&)> is_done);
  void tell_each(Function<void(Participant&)> action);
  [[nodiscard]] std::vector<std::shared_ptr<Participant>> participants() const;
  void stop_threads();

  const std::uint32_t generation_ = fork_generation();
  const Duration linger_;
  std::atomic<int> watchers_{0};
  Signal stepped_;  // notified after each step while there are watchers
  const std::shared_ptr<ReaderRole> reader_role_ = std::make_shared<ReaderRole>();
  const std::shared_ptr<PollSource> poll_source_ = reader_role_;
  std::atomic<bool> is_gathering_{false};
  std::atomic<bool> is_io_over_{false};

  /// Held from taking events until they are applied, which keeps their order. Outside the other.
  std::mutex reading_;
  std::vector<transport::LinkEvent> events_;
  std::vector<Result<protocol::Frame>> frames_;

  mutable std::mutex mutex_;
  State state_ = State::open;
  std::mt19937_64 random_;
  std::shared_ptr<transport::Transport> transport_;  // null once closed
  protocol::Node node_;
  protocol::KeyService key_service_{node_};
  protocol::PublisherTable publishers_{node_};
  protocol::SubscriptionTable subscribers_{node_};
  protocol::Callers callers_{node_};
  protocol::Callees callees_{node_};
  protocol::Inspection inspection_{node_, publishers_, [this] { return gather_stats(); }};
  Callbacks callbacks_;
  Deferred deferred_;
  std::vector<protocol::Packet> outgoing_;  // of this step, all for `outgoing_link_`
  protocol::LinkId outgoing_link_ = 0;
  std::map<const Participant*, std::shared_ptr<Participant>> participants_;
  std::map<std::string, Outage> outages_;
  std::map<std::string, std::vector<std::string>> replicas_;  // by what `connect_all` was given
  std::optional<Error> last_trouble_;
  Time absence_began_;
  Time absence_ended_;
  Time next_timer_ = Time::max();  // as the transport knows it
  std::vector<Participant*> gathering_;
  protocol::Timer gathered_{node_.timers(), [this] { send_gathered(); }};

  std::thread io_;
  std::thread::id io_id_;
};

}  // namespace towpath::detail
