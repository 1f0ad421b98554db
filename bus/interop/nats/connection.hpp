#pragma once

#include <nats/nats.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <towpath/core/function.hpp>
#include <towpath/interop/nats.hpp>
#include <vector>

// libnats, with owners for its objects and exceptions for its failures. A failure that may pass is
// an `Exception` with the code `unreachable`.

namespace towpath::nats {

template <auto destroy>
struct Destroyer {
  template <typename T>
  void operator()(T* object) const noexcept {
    destroy(object);
  }
};

/// For the lists and texts that libnats leaves to `free`.
struct Freer {
  template <typename T>
  void operator()(T* memory) const noexcept {
    std::free(static_cast<void*>(memory));
  }
};

using Message = std::unique_ptr<natsMsg, Destroyer<natsMsg_Destroy>>;

[[nodiscard]] Message make_message(const std::string& subject, const char* reply,
                                   std::string_view payload);
[[nodiscard]] std::string_view payload_of(const natsMsg& message);
/// Null if it has no such header.
[[nodiscard]] const char* header_of(natsMsg& message, const char* name);

/// Throws `unreachable` unless `status` is `NATS_OK`. `doing` goes on from "cannot".
void check(natsStatus status, std::string_view doing);

/// Whom to dial, and as whom. It learns a cluster's other servers from each connection, as that
/// ends.
class Dialling {
 public:
  /// Throws `invalid_argument`.
  explicit Dialling(const NatsOptions& options);

  /// The servers that were given, without any credentials.
  [[nodiscard]] const std::string& names() const noexcept { return names_; }

 private:
  friend class Connection;

  void learn_servers(natsConnection& connection);
  natsStatus set_servers();

  std::vector<std::string> given_;
  std::vector<std::string> learnt_;  // the newest last
  std::string names_;
  std::unique_ptr<natsOptions, Destroyer<natsOptions_Destroy>> options_;
  bool has_connected_ = false;
};

/// One connection, which is never made again: libnats's own reconnecting would let later messages
/// pass those that were lost.
class Connection {
 public:
  /// Throws `refused` if credentials or certificates fail before any connection has succeeded.
  explicit Connection(Dialling& dialling);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  [[nodiscard]] jsCtx* jetstream() const noexcept { return jetstream_.get(); }
  /// For a message's headers and payload together.
  [[nodiscard]] std::size_t max_payload() const;
  /// Replies that are sent to this, a dot and one more token come to the inbox.
  [[nodiscard]] const std::string& inbox() const noexcept { return inbox_; }

  /// Opens the inbox for `next`.
  void open_inbox();
  /// Opens it for `on_message`, which runs on a thread of libnats's, even after this is destroyed.
  void open_inbox(Function<void(Message)> on_message);
  /// Null if none has come in time.
  [[nodiscard]] Message next(std::chrono::milliseconds patience);

  void publish(natsMsg& message);
  void publish(const char* subject, std::string_view payload);
  /// Waits a moment for the server to have all that was published.
  void flush();
  void require_open() const;
  /// Whether the server's last complaint was that this user lacks a permission.
  [[nodiscard]] bool was_denied() const;
  /// Throws `unreachable` with `what`, and with the server's last complaint if it has made one.
  [[noreturn]] void fail(std::string_view what) const;

 private:
  Dialling& dialling_;
  std::unique_ptr<natsConnection, Destroyer<natsConnection_Destroy>> connection_;
  std::unique_ptr<jsCtx, Destroyer<jsCtx_Destroy>> jetstream_;
  std::unique_ptr<natsSubscription, Destroyer<natsSubscription_Destroy>> subscription_;
  std::string inbox_;
};

}  // namespace towpath::nats
