#include "stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "protocol/wire/names.hpp"

namespace towpath::nats {
namespace {

constexpr std::size_t longest_jetstream_name = 200;
constexpr std::size_t most_replicas = 5;

using StreamInfo = std::unique_ptr<jsStreamInfo, Destroyer<jsStreamInfo_Destroy>>;

[[noreturn]] void throw_unfit(std::string why) {
  throw Exception{Errc::invalid_argument, std::move(why)};
}

/// As `check`, but what the server will always say again is `invalid_argument`.
void check_request(natsStatus status, jsErrCode code, std::string_view doing) {
  if (status == NATS_NO_RESPONDERS) {
    throw Exception{
        Errc::unreachable,
        fmt::format("cannot {}: JetStream does not answer; is it enabled there?", doing)};
  }
  try {
    check(status, doing);
  } catch (const Exception& failure) {
    if (code == JSStreamInvalidConfig || code == JSStreamSubjectOverlapErr ||
        code == JSStreamReplicasNotSupportedErr || code == JSConsumerFilterNotSubsetErr ||
        code == JSNotEnabledForAccountErr) {
      throw_unfit(failure.what());
    }
    throw;
  }
}

/// Null if there is none.
StreamInfo find_stream(Connection& connection, const char* name) {
  jsStreamInfo* info = nullptr;
  jsErrCode code{};
  const natsStatus status = js_GetStreamInfo(&info, connection.jetstream(), name, nullptr, &code);
  if (status == NATS_NOT_FOUND) return nullptr;
  check_request(status, code, fmt::format("look up the stream {}", name));
  return StreamInfo{info};
}

/// `config` is for creating it. Its `Replicas` may be 0.
StreamInfo find_or_create(Connection& connection, jsStreamConfig config) {
  if (StreamInfo found = find_stream(connection, config.Name)) return found;
  jsStreamInfo* info = nullptr;
  jsErrCode code{};
  const bool may_be_alone = config.Replicas == 0;
  if (may_be_alone) config.Replicas = 3;
  natsStatus status = js_AddStream(&info, connection.jetstream(), &config, nullptr, &code);
  if (may_be_alone && code == JSStreamReplicasNotSupportedErr) {
    config.Replicas = 1;
    status = js_AddStream(&info, connection.jetstream(), &config, nullptr, &code);
  }
  try {
    check_request(status, code,
                  fmt::format("create the stream {} with {} replica{}", config.Name,
                              config.Replicas, config.Replicas == 1 ? "" : "s"));
  } catch (const Exception&) {
    // If two bridges create it at once, the server may say that it overlaps with itself.
    StreamInfo found =
        code == JSStreamSubjectOverlapErr ? find_stream(connection, config.Name) : nullptr;
    if (found) return found;
    throw;
  }
  return StreamInfo{info};
}

jsStreamConfig stream_config(const std::string& name, const char*& subjects,
                             std::int64_t replicas) {
  jsStreamConfig config;
  jsStreamConfig_Init(&config);
  config.Name = name.c_str();
  config.Subjects = &subjects;
  config.SubjectsLen = 1;
  config.Storage = js_FileStorage;
  config.Replicas = replicas;
  return config;
}

}  // namespace

void check_jetstream_name(std::string_view what, std::string_view name) {
  const auto is_good = [](char letter) {
    return letter > ' ' && letter < 0x7F &&
           std::string_view{".*>/\\\""}.find(letter) == std::string_view::npos;
  };
  if (!name.empty() && name.size() <= longest_jetstream_name && std::ranges::all_of(name, is_good))
    return;
  throw_unfit(fmt::format("{:?} is no name for a {}; use 1 to {} letters, digits, '-' or '_'",
                          name.substr(0, longest_jetstream_name), what, longest_jetstream_name));
}

Stream::Stream(const NatsOptions& options, std::string_view pattern)
    : name_{options.stream},
      prefix_{options.prefix.empty() ? "" : options.prefix + '.'},
      subjects_{subject_of(pattern)},
      replicas_{static_cast<std::int64_t>(options.replicas)} {
  check_jetstream_name("stream", name_);
  protocol::check_pattern(pattern).or_throw();
  if (!options.prefix.empty()) protocol::check_name("prefix", options.prefix).or_throw();
  if (options.replicas > most_replicas) throw_unfit("a stream has at most 5 replicas");
  // Or a publisher could choose a topic that JetStream takes for a command.
  if (subjects_.find_first_of("*>$") == 0 || subjects_.starts_with("_INBOX") ||
      subjects_.starts_with("_TOWPATH")) {
    throw_unfit(
        fmt::format("{} would take in subjects that NATS uses itself; give a prefix, or start "
                    "the pattern with a name",
                    subjects_));
  }
}

void Stream::open(Connection& connection, bool is_writer) {
  const char* subjects = subjects_.c_str();
  const StreamInfo info = find_or_create(connection, stream_config(name_, subjects, replicas_));
  // A server shows a stream before it has noted that time, which `created` must not change with.
  if (info->Created <= 0) connection.fail(fmt::format("the stream {} is still being made", name_));
  const jsStreamConfig& config = *info->Config;
  const std::span taken{config.Subjects, static_cast<std::size_t>(config.SubjectsLen)};
  const auto takes_ours = [&](const char* one) { return protocol::covers(one, subjects_); };
  if (is_writer && std::ranges::none_of(taken, takes_ours)) {
    throw_unfit(
        fmt::format("the stream {} takes [{}], and not all of {}; add that to its subjects, or "
                    "name another stream",
                    name_, fmt::join(taken, " "), subjects_));
  }
  if (is_writer && (config.NoAck || config.Sealed)) {
    throw_unfit(fmt::format("the stream {} {}; name another", name_,
                            config.Sealed ? "is sealed" : "acknowledges nothing"));
  }
  replicas_ = config.Replicas;
  created_ = info->Created;
  is_in_memory_ = config.Storage == js_MemoryStorage;
  refuses_when_full_ = config.Discard == js_DiscardNew &&
                       (config.MaxBytes > 0 || config.MaxMsgs > 0 ||
                        (config.DiscardNewPerSubject && config.MaxMsgsPerSubject > 0));
  max_message_bytes_ = connection.max_payload();
  if (config.MaxMsgSize > 0) {
    max_message_bytes_ = std::min(max_message_bytes_, static_cast<std::size_t>(config.MaxMsgSize));
  }
}

std::optional<std::uint64_t> Stream::room(Connection& connection) const {
  jsAccountInfo* found = nullptr;
  const natsStatus status = js_GetAccountInfo(&found, connection.jetstream(), nullptr, nullptr);
  // A user may be allowed to publish, and not to ask this. The server then leaves it unanswered.
  if (status == NATS_NO_RESPONDERS || (status == NATS_TIMEOUT && connection.was_denied()))
    return std::nullopt;
  check(status, "ask for the account's limits");
  const std::unique_ptr<jsAccountInfo, Destroyer<jsAccountInfo_Destroy>> account{found};
  const auto room_in = [&](const auto& usage) -> std::optional<std::uint64_t> {
    const std::int64_t limit = is_in_memory_ ? usage.Limits.MaxMemory : usage.Limits.MaxStore;
    if (limit <= 0) return std::nullopt;
    const auto most = static_cast<std::uint64_t>(limit);
    return (most - std::min(most, is_in_memory_ ? usage.Memory : usage.Store)) /
           static_cast<std::uint64_t>(std::max<std::int64_t>(replicas_, 1));
  };
  // An account may have its limits in tiers, one for each number of replicas.
  for (const jsTier* tier :
       std::span{account->Tiers, static_cast<std::size_t>(account->TiersLen)}) {
    if (tier->Name == fmt::format("R{}", replicas_)) return room_in(*tier);
  }
  return room_in(*account);
}

Stream::ConsumerState Stream::open_consumer(Connection& connection, const std::string& consumer,
                                            Duration ack_wait, std::size_t window) const {
  jsConsumerInfo* found = nullptr;
  jsErrCode code{};
  natsStatus status = js_GetConsumerInfo(&found, connection.jetstream(), name_.c_str(),
                                         consumer.c_str(), nullptr, &code);
  if (status == NATS_NOT_FOUND) {
    jsConsumerConfig config;
    jsConsumerConfig_Init(&config);
    config.Durable = consumer.c_str();
    config.DeliverPolicy = js_DeliverAll;
    config.AckPolicy = js_AckExplicit;
    config.AckWait = std::chrono::nanoseconds{ack_wait}.count();
    config.FilterSubject = subjects_.c_str();
    config.MaxAckPending = static_cast<std::int64_t>(window);
    status = js_AddConsumer(&found, connection.jetstream(), name_.c_str(), &config, nullptr, &code);
  }
  check_request(status, code,
                fmt::format("open the consumer {} of {} in {}", consumer, subjects_, name_));

  const std::unique_ptr<jsConsumerInfo, Destroyer<jsConsumerInfo_Destroy>> info{found};
  const jsConsumerConfig& config = *info->Config;
  const bool is_pushed = config.DeliverSubject != nullptr && *config.DeliverSubject != '\0';
  if (is_pushed || config.AckPolicy != js_AckExplicit || config.HeadersOnly ||
      config.MaxDeliver > 0 || config.FilterSubject == nullptr ||
      config.FilterSubject != subjects_) {
    throw_unfit(
        fmt::format("the consumer {} of {} is not a pull consumer of whole messages on {}, with "
                    "explicit acknowledgements and no limit on deliveries; name another",
                    consumer, name_, subjects_));
  }
  if (config.MaxAckPending > 0)
    window = std::min(window, static_cast<std::size_t>(config.MaxAckPending));
  return {std::chrono::nanoseconds{config.AckWait}, static_cast<std::size_t>(info->NumAckPending),
          window};
}

std::string Stream::type_subject(std::string_view last) const {
  return fmt::format("_TOWPATH.types.{}.{}", name_, last);
}

void Stream::store_type(Connection& connection, const std::string& reference,
                        std::string_view text) const {
  const std::string name = types_name();
  const std::string all = type_subject("*");
  const char* subjects = all.c_str();
  jsStreamConfig config = stream_config(name, subjects, replicas_);
  config.MaxMsgsPerSubject = 1;
  find_or_create(connection, config);
  jsErrCode code{};
  const natsStatus status =
      js_Publish(nullptr, connection.jetstream(), type_subject(reference.substr(1)).c_str(),
                 text.data(), static_cast<int>(text.size()), nullptr, &code);
  check_request(status, code, fmt::format("store a type in {}", name));
}

std::optional<std::string> Stream::find_type(Connection& connection,
                                             std::string_view reference) const {
  natsMsg* found = nullptr;
  jsErrCode code{};
  const natsStatus status =
      js_GetLastMsg(&found, connection.jetstream(), types_name().c_str(),
                    type_subject(reference.substr(1)).c_str(), nullptr, &code);
  if (status == NATS_NOT_FOUND) return std::nullopt;
  check_request(status, code, fmt::format("read a type from {}", types_name()));
  return std::string{payload_of(*Message{found})};
}

}  // namespace towpath::nats
