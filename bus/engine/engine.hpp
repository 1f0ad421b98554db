#pragma once

#include <cassert>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <towpath/bus/bus_options.hpp>
#include <towpath/runtime/detail/signal.hpp>
#include <vector>

#include "engine/arrivals.hpp"
#include "engine/bus_lock.hpp"
#include "engine/callbacks.hpp"
#include "engine/deferred.hpp"
#include "engine/outbox.hpp"
#include "engine/reader_role.hpp"
#include "protocol/batcher.hpp"
#include "protocol/calls/callees.hpp"
#include "protocol/calls/callers.hpp"
#include "protocol/closing.hpp"
#include "protocol/inspection.hpp"
#include "protocol/session/key_service.hpp"
#include "protocol/topics/publisher_table.hpp"
#include "protocol/topics/subscription_table.hpp"
#include "runtime/thread.hpp"
#include "transport/transport.hpp"

namespace towpath::detail {

/// Drives the protocol with real sockets, threads and time. The bus and its handles share it.
///
/// One mutex, the bus's lock, guards all protocol state. Whichever thread has an input takes a
/// `Step` and sends what comes of it, so a message on an idle link needs no hand-off. The I/O
/// thread only runs the timers, and reads the sockets while no other thread has the `ReaderRole`.
/// Work comes in batches, so the lock is taken once for many messages.
class Engine final : public std::enable_shared_from_this<Engine>, private protocol::Driver {
 public:
  /// Holds the bus's lock alone, for what sends nothing and sets no timer.
  class TOWPATH_LOCKING(scoped_lockable) Held {
   public:
    explicit Held(const Engine& engine) noexcept TOWPATH_LOCKING(acquire_capability(bus_lock))
        : engine_{&engine} {
      engine.mutex_.lock();
#ifndef NDEBUG
      engine.holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
#endif
    }
    ~Held() TOWPATH_LOCKING(release_capability()) {
      if (engine_ != nullptr) unlock();
    }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;

    void unlock() noexcept TOWPATH_LOCKING(release_capability(), no_thread_safety_analysis) {
#ifndef NDEBUG
      engine_->holder_.store({}, std::memory_order_relaxed);
#endif
      std::exchange(engine_, nullptr)->mutex_.unlock();
    }

   private:
    const Engine* engine_;
  };

  /// Holds the bus's lock while inputs are given to the protocol. Its end runs the follow-ups and
  /// the timers that are due, unlocks, sends the frames, and runs what was deferred.
  class TOWPATH_LOCKING(scoped_lockable) Step {
   public:
    explicit Step(Engine& engine) TOWPATH_LOCKING(acquire_capability(bus_lock));
    ~Step() TOWPATH_LOCKING(release_capability());
    Step(const Step&) = delete;
    Step& operator=(const Step&) = delete;

   private:
    Engine& engine_;
    Held held_;
  };

  [[nodiscard]] static std::shared_ptr<Engine> make(BusOptions options);
  explicit Engine(BusOptions options);
  ~Engine() override;

  // For any thread, without the lock.

  [[nodiscard]] Held lock() const
      TOWPATH_LOCKING(acquire_capability(bus_lock), no_thread_safety_analysis) {
    return Held{*this};
  }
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
  /// False once it has begun to close.
  [[nodiscard]] bool is_open() const {
    const auto held = lock();
    return state_ == State::open;
  }
  [[nodiscard]] Duration linger() const noexcept { return linger_; }
  [[nodiscard]] std::size_t max_message_bytes() const noexcept { return max_message_bytes_; }
  /// For making a `Timer`, a `Followup` or a `Batcher`. Using one needs a step.
  [[nodiscard]] protocol::Timers& timers() noexcept TOWPATH_LOCKING(no_thread_safety_analysis) {
    return node_.timers();
  }
  [[nodiscard]] protocol::HeldBatches& held_batches() noexcept { return held_batches_; }

  /// Has this thread read the sockets itself, if its next wait is for the bus or in an idle pool.
  void expect() const noexcept { expect_from(poll_source_); }
  [[nodiscard]] ReaderRole& reader_role() const noexcept { return *reader_role_; }
  /// A thread is about to wait for the bus, so the batches that it was filling will not grow.
  void send_held_batches();
  /// A batch of `count` calls or replies has left. After a large one, the reader will soon be back
  /// for more, and the I/O thread is not woken to read in its place.
  void note_pipelined(std::size_t count) noexcept {
    is_pipelined_.store(count >= smallest_pipelined_batch, std::memory_order_relaxed);
  }
  /// Reads what the reader's poller has found, and gives up the `role`.
  void read_as_reader(std::unique_lock<Mutex> role) TOWPATH_LOCKING(no_thread_safety_analysis);

  /// Throws once the bus is closed.
  [[nodiscard]] std::shared_ptr<transport::Transport> open_transport() const;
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

  void assert_locked() const noexcept TOWPATH_LOCKING(assert_capability(bus_lock)) {
    assert(holder_.load(std::memory_order_relaxed) == std::this_thread::get_id());
  }

  [[nodiscard]] protocol::Node& node() noexcept { return locked(&node_); }
  /// Throws once the bus is closed.
  [[nodiscard]] transport::Transport& sockets();
  [[nodiscard]] protocol::KeyService& key_service() noexcept { return key_service_; }
  [[nodiscard]] protocol::PublisherTable& publishers() noexcept { return locked(&publishers_); }
  [[nodiscard]] protocol::SubscriptionTable& subscribers() noexcept {
    return locked(&subscribers_);
  }
  [[nodiscard]] protocol::Callers& callers() noexcept { return locked(&callers_); }
  [[nodiscard]] protocol::Callees& callees() noexcept { return locked(&callees_); }
  [[nodiscard]] protocol::Inspection& inspection() noexcept { return locked(&inspection_); }
  [[nodiscard]] Callbacks& callbacks() noexcept { return locked(&callbacks_); }
  [[nodiscard]] std::uint64_t random_id() {
    assert_locked();
    return random_();
  }

  /// Runs `job` on this thread once it has unlocked. Wake-ups and promises go through here.
  void defer(Job job);
  void notify(std::shared_ptr<Signal> signal);

  /// Throws unless another handle may be made, of a `kind` that there are `count` of.
  void require_room(std::string_view kind, std::size_t count) const;
  /// Keeps `participant` alive until `discharge` or the close.
  void enlist(std::shared_ptr<Participant> participant);
  void discharge(Participant& participant);

  /// When a destructor that starts now gives up waiting for a peer that has never come. Handles
  /// destroyed one after another share one linger, so that an exit stays bounded however many.
  [[nodiscard]] Time absence_deadline();
  void note_absence_ended() {
    assert_locked();
    absence_ended_ = node_.now();
  }

 private:
  static constexpr std::size_t smallest_pipelined_batch = 16;

  enum class State { open, closing, closed };
  /// A run of failures to connect to one address.
  struct Outage {
    Time since;
    Errc raised = Errc::ok;
  };

  template <typename T>
  [[nodiscard]] T& locked(T* member) const noexcept {
    assert_locked();
    return *member;
  }

  void send(protocol::LinkId link, const protocol::Packet& packet) override TOWPATH_BUS_LOCKED;
  void drop(protocol::LinkId link) override TOWPATH_BUS_LOCKED;
  void confirm(protocol::LinkId link) override TOWPATH_BUS_LOCKED;
  void raise(Event event) override TOWPATH_BUS_LOCKED;
  std::uint64_t bytes_received(protocol::LinkId link) override TOWPATH_BUS_LOCKED;
  bool has_unread_input() override TOWPATH_BUS_LOCKED { return arrival_order_.has_waiting(); }
  bool accepts(const std::string& key, bool is_dialled) override TOWPATH_BUS_LOCKED;
  void expect_key(const std::string& key) override TOWPATH_BUS_LOCKED;

  void start_io() TOWPATH_BUS_LOCKED;
  void run_io();
  void replace_io_thread() TOWPATH_BUS_LOCKED;
  void take_in(Arrivals& arrivals, std::unique_lock<Mutex> role);
  void apply(transport::LinkEvent& event, const Result<protocol::Frame>* frame) TOWPATH_BUS_LOCKED;
  /// Has the roll call wait for these in place of `name`, and of its earlier addresses.
  void follow_replicas(const std::string& name,
                       std::vector<std::string> addresses) TOWPATH_BUS_LOCKED;
  bool is_news(const Event& event) TOWPATH_BUS_LOCKED;
  void require_open() const TOWPATH_BUS_LOCKED;
  [[nodiscard]] Stats gather_stats() const TOWPATH_BUS_LOCKED;

  /// Waits for a peer, has `ask()` begin a survey, and waits for all its answers.
  Result<protocol::Inspection::Survey> survey(const Wait& wait, Function<std::uint64_t()> ask);
  Status shut_down(const Wait& wait, bool is_destructor);
  void catch_up();
  [[nodiscard]] protocol::Closing::Participants participants() const TOWPATH_BUS_LOCKED;
  void stop_threads();

  const std::uint32_t generation_ = fork_generation();
  const Duration linger_;
  const std::size_t max_message_bytes_;
  std::atomic<int> watchers_{0};
  Signal stepped_;  // notified after each step while there are watchers
  const std::shared_ptr<ReaderRole> reader_role_ = std::make_shared<ReaderRole>();
  const std::shared_ptr<PollSource> poll_source_ = reader_role_;
  protocol::HeldBatches held_batches_;
  std::atomic<bool> is_pipelined_{false};
  std::atomic<bool> is_io_over_{false};

  Arrivals readers_arrivals_;  // belongs to the thread that has the reader role
  Outbox leaving_;             // to the one that has the transport's `Sender`

  mutable Mutex mutex_;
  mutable std::atomic<std::thread::id> holder_;  // only kept where assertions are on
  State state_ TOWPATH_BUS_GUARDED = State::open;
  std::mt19937_64 random_ TOWPATH_BUS_GUARDED;
  std::shared_ptr<transport::Transport> transport_ TOWPATH_BUS_GUARDED;  // null once closed
  protocol::Node node_ TOWPATH_BUS_GUARDED;
  protocol::KeyService key_service_{node_};
  protocol::PublisherTable publishers_ TOWPATH_BUS_GUARDED{node_};
  protocol::SubscriptionTable subscribers_ TOWPATH_BUS_GUARDED{node_};
  protocol::Callers callers_ TOWPATH_BUS_GUARDED{node_};
  protocol::Callees callees_ TOWPATH_BUS_GUARDED{node_};
  protocol::Inspection inspection_{node_, publishers_,
                                   std::bind_front(&Engine::gather_stats, this)};
  Callbacks callbacks_ TOWPATH_BUS_GUARDED;
  Deferred deferred_ TOWPATH_BUS_GUARDED;
  ArrivalOrder arrival_order_ TOWPATH_BUS_GUARDED;
  Outbox outbox_ TOWPATH_BUS_GUARDED;
  std::map<const Participant*, std::shared_ptr<Participant>> participants_ TOWPATH_BUS_GUARDED;
  std::map<std::string, Outage> outages_ TOWPATH_BUS_GUARDED;
  std::map<std::string, std::vector<std::string>> replicas_
      TOWPATH_BUS_GUARDED;  // by what `connect_all` was given
  std::optional<Error> last_trouble_ TOWPATH_BUS_GUARDED;
  Time absence_began_ TOWPATH_BUS_GUARDED;
  Time absence_ended_ TOWPATH_BUS_GUARDED;
  Time next_timer_ TOWPATH_BUS_GUARDED = Time::max();  // as the transport knows it

  std::thread io_;
  std::thread::id io_id_ TOWPATH_BUS_GUARDED;
};

}  // namespace towpath::detail
