#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "connection.hpp"

namespace towpath::nats {

/// Throws `invalid_argument` unless JetStream takes `name` for a stream or a consumer.
void check_jetstream_name(std::string_view what, std::string_view name);

/// A bridge's stream, and the subjects in it that are the bridge's. What cannot be put right by
/// waiting throws `invalid_argument`.
class Stream {
 public:
  Stream(const NatsOptions& options, std::string_view pattern);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const std::string& subjects() const noexcept { return subjects_; }
  [[nodiscard]] std::string subject_of(std::string_view topic) const {
    return prefix_ + std::string{topic};
  }
  [[nodiscard]] std::string_view topic_of(std::string_view subject) const {
    return subject.substr(std::min(prefix_.size(), subject.size()));
  }

  /// Creates the stream if it is missing. With `is_writer`, it must take every one of the subjects.
  void open(Connection& connection, bool is_writer);
  /// Of a message's headers and payload together, as `open` found it.
  [[nodiscard]] std::size_t max_message_bytes() const noexcept { return max_message_bytes_; }
  /// Whether it refuses new messages when it is full, rather than dropping old ones.
  [[nodiscard]] bool refuses_when_full() const noexcept { return refuses_when_full_; }
  /// Asks how many more bytes of messages its account takes. Nothing if the account has no limit,
  /// or this user may not ask, or nobody is there to be asked.
  [[nodiscard]] std::optional<std::uint64_t> room(Connection& connection) const;
  /// Tells it from an earlier stream of the same name.
  [[nodiscard]] std::int64_t created() const noexcept { return created_; }

  /// Creates a durable pull consumer if it is missing.
  struct ConsumerState {
    Duration ack_wait;
    std::size_t unacknowledged = 0;
    /// How many it lets be unacknowledged, up to the `window` that was asked for.
    std::size_t window = 0;
  };
  ConsumerState open_consumer(Connection& connection, const std::string& consumer,
                              Duration ack_wait, std::size_t window) const;

  // Long types are kept in a second stream, under their references.

  void store_type(Connection& connection, const std::string& reference,
                  std::string_view text) const;
  [[nodiscard]] std::optional<std::string> find_type(Connection& connection,
                                                     std::string_view reference) const;
  [[nodiscard]] std::string types_name() const { return name_ + "_TYPES"; }

 private:
  [[nodiscard]] std::string type_subject(std::string_view last) const;

  std::string name_;
  std::string prefix_;  // with its dot
  std::string subjects_;
  std::int64_t replicas_;
  std::size_t max_message_bytes_ = 0;
  bool refuses_when_full_ = false;
  bool is_in_memory_ = false;
  std::int64_t created_ = 0;
};

}  // namespace towpath::nats
