#include "connection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace towpath::nats {
namespace {

constexpr std::int64_t request_milliseconds = 3000;
constexpr std::size_t most_learnt_servers = 16;

/// libnats's words for this thread's last failure, without the place in its source.
std::string last_failure(natsStatus status) {
  natsStatus last = NATS_OK;
  const char* const said = nats_GetLastError(&last);
  std::string_view text = said != nullptr && last == status ? said : "";
  if (const std::size_t end = text.find("): "); text.starts_with('(') && end != text.npos) {
    text.remove_prefix(end + 3);
  }
  return text.empty() ? natsStatus_GetText(status) : std::string{text};
}

void require_option(natsStatus status, std::string_view what) {
  if (status == NATS_OK) return;
  throw Exception{Errc::invalid_argument,
                  fmt::format("cannot use {} for NATS: {}", what, last_failure(status))};
}

struct Url {
  std::string_view scheme;       ///< With its "://", or empty.
  std::string_view credentials;  ///< With their '@', or empty.
  std::string_view place;
};

Url split_url(std::string_view url) {
  const std::size_t slashes = url.find("://");
  const std::string_view scheme = url.substr(0, slashes == url.npos ? 0 : slashes + 3);
  url.remove_prefix(scheme.size());
  const std::size_t host = url.rfind('@') + 1;  // 0 if there is none
  return {scheme, url.substr(0, host), url.substr(host)};
}

void set_credentials(natsOptions* to, const NatsOptions& from) {
  if (!from.user.empty()) {
    require_option(natsOptions_SetUserInfo(to, from.user.c_str(), from.password.c_str()),
                   "the user");
  }
  if (!from.token.empty())
    require_option(natsOptions_SetToken(to, from.token.c_str()), "the token");
  if (from.credentials.empty()) return;
  // libnats reads it only as it connects.
  if (!std::ifstream{from.credentials}) {
    throw Exception{Errc::invalid_argument,
                    fmt::format("cannot read the credentials file {}", from.credentials.string())};
  }
  require_option(natsOptions_SetUserCredentialsFromFiles(to, from.credentials.c_str(), nullptr),
                 from.credentials.string());
}

void set_tls(natsOptions* to, const NatsOptions& from) {
  if (from.tls_certificate.empty() != from.tls_key.empty()) {
    throw Exception{Errc::invalid_argument, "give a TLS certificate and its key together"};
  }
  const auto is_tls = [](const std::string& url) { return url.starts_with("tls://"); };
  if (from.tls_ca.empty() && from.tls_key.empty() && std::ranges::none_of(from.servers, is_tls)) {
    return;
  }
  require_option(natsOptions_SetSecure(to, true), "TLS");
  if (!from.tls_ca.empty()) {
    require_option(natsOptions_LoadCATrustedCertificates(to, from.tls_ca.c_str()),
                   from.tls_ca.string());
  }
  if (!from.tls_key.empty()) {
    require_option(
        natsOptions_LoadCertificatesChain(to, from.tls_certificate.c_str(), from.tls_key.c_str()),
        from.tls_certificate.string());
  }
}

}  // namespace

Message make_message(const std::string& subject, const char* reply, std::string_view payload) {
  natsMsg* made = nullptr;
  check(natsMsg_Create(&made, subject.c_str(), reply, payload.data(),
                       static_cast<int>(payload.size())),
        "make a message");
  return Message{made};
}

std::string_view payload_of(const natsMsg& message) {
  const auto size = static_cast<std::size_t>(natsMsg_GetDataLength(&message));
  return size == 0 ? "" : std::string_view{natsMsg_GetData(&message), size};
}

const char* header_of(natsMsg& message, const char* name) {
  const char* value = nullptr;
  return natsMsgHeader_Get(&message, name, &value) == NATS_OK ? value : nullptr;
}

void check(natsStatus status, std::string_view doing) {
  if (status == NATS_OK) return;
  throw Exception{Errc::unreachable, fmt::format("cannot {}: {}", doing, last_failure(status))};
}

Dialling::Dialling(const NatsOptions& options) : given_{options.servers} {
  // Left without a host, libnats would dial a default one.
  const auto lacks_host = [](const std::string& url) {
    const std::string_view place = split_url(url).place;
    return place.empty() || place.starts_with(':') || place.starts_with('/');
  };
  if (given_.empty() || std::ranges::any_of(given_, lacks_host)) {
    throw Exception{Errc::invalid_argument, "give each NATS server as nats://HOST:PORT"};
  }
  for (const std::string& url : given_) {
    const Url parts = split_url(url);
    names_ += fmt::format("{}{}{}", names_.empty() ? "" : ", ", parts.scheme, parts.place);
  }
  natsOptions* made = nullptr;
  require_option(natsOptions_Create(&made), "libnats");
  options_.reset(made);
  require_option(set_servers(), names_);
  natsOptions_SetName(made, "towpath bridge");
  natsOptions_SetAllowReconnect(made, false);
  natsOptions_SetPingInterval(made, 5000);
  natsOptions_SetWriteDeadline(made, 10'000);
  // Its own handler prints. `Connection::fail` tells what it was told.
  natsOptions_SetErrorHandler(
      made, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr);
  set_credentials(made, options);
  set_tls(made, options);
}

natsStatus Dialling::set_servers() {
  std::vector<const char*> urls;
  for (const auto* list : {&given_, &learnt_}) {
    std::ranges::transform(*list, std::back_inserter(urls), &std::string::c_str);
  }
  return natsOptions_SetServers(options_.get(), urls.data(), static_cast<int>(urls.size()));
}

// libnats names only those that it was not given.
void Dialling::learn_servers(natsConnection& connection) {
  char** found = nullptr;
  int count = 0;
  if (natsConnection_GetDiscoveredServers(&connection, &found, &count) != NATS_OK) return;
  const std::unique_ptr<char*, Freer> list{found};  // allocated even if it is empty
  if (count == 0) return;
  const Url first = split_url(given_.front());
  for (int i = 0; i < count; ++i) {
    const std::unique_ptr<char, Freer> url{found[i]};
    if (learnt_.size() == most_learnt_servers) learnt_.erase(learnt_.begin());
    learnt_.push_back(
        fmt::format("{}{}{}", first.scheme, first.credentials, split_url(url.get()).place));
  }
  set_servers();
}

Connection::Connection(Dialling& dialling) : dialling_{dialling} {
  natsConnection* made = nullptr;
  const natsStatus status = natsConnection_Connect(&made, dialling.options_.get());
  connection_.reset(made);
  if (status == NATS_INVALID_ARG) {  // whose text would show the URL, credentials and all
    throw Exception{Errc::invalid_argument,
                    fmt::format("cannot connect to {}: a URL or the credentials are malformed",
                                dialling.names())};
  }
  const bool is_turned_down = status == NATS_CONNECTION_AUTH_FAILED ||
                              status == NATS_NOT_PERMITTED || status == NATS_SSL_ERROR ||
                              status == NATS_SECURE_CONNECTION_WANTED ||
                              status == NATS_SECURE_CONNECTION_REQUIRED;
  if (is_turned_down && !dialling.has_connected_) {
    throw Exception{Errc::refused,
                    fmt::format("cannot connect to {}: {}; check the credentials and TLS settings",
                                dialling.names(), last_failure(status))};
  }
  check(status, "connect");
  dialling.has_connected_ = true;

  jsOptions options;
  jsOptions_Init(&options);
  options.Wait = request_milliseconds;
  jsCtx* context = nullptr;
  check(natsConnection_JetStream(&context, made, &options), "use JetStream");
  jetstream_.reset(context);
  natsInbox* name = nullptr;
  check(natsInbox_Create(&name), "make an inbox");
  inbox_ = std::unique_ptr<natsInbox, Destroyer<natsInbox_Destroy>>{name}.get();
}

Connection::~Connection() { dialling_.learn_servers(*connection_); }

std::size_t Connection::max_payload() const {
  return static_cast<std::size_t>(natsConnection_GetMaxPayload(connection_.get()));
}

// The bridges bound what they ask for, so libnats is to drop nothing.

void Connection::open_inbox() {
  natsSubscription* made = nullptr;
  check(natsConnection_SubscribeSync(&made, connection_.get(), (inbox_ + ".*").c_str()),
        "subscribe");
  subscription_.reset(made);
  check(natsSubscription_SetPendingLimits(made, -1, -1), "subscribe");
}

void Connection::open_inbox(Function<void(Message)> on_message) {
  using Handler = Function<void(Message)>;
  auto handler = std::make_unique<Handler>(std::move(on_message));
  const auto deliver = [](natsConnection*, natsSubscription*, natsMsg* message, void* closure) {
    (*static_cast<Handler*>(closure))(Message{message});
  };
  natsSubscription* made = nullptr;
  check(natsConnection_Subscribe(&made, connection_.get(), (inbox_ + ".*").c_str(), deliver,
                                 handler.get()),
        "subscribe");
  subscription_.reset(made);
  const auto release = [](void* closure) { delete static_cast<Handler*>(closure); };
  check(natsSubscription_SetOnCompleteCB(made, release, handler.get()), "subscribe");
  static_cast<void>(handler.release());  // NOLINT(bugprone-unused-return-value): libnats has it now
  check(natsSubscription_SetPendingLimits(made, -1, -1), "subscribe");
}

Message Connection::next(std::chrono::milliseconds patience) {
  natsMsg* message = nullptr;
  const natsStatus status =
      natsSubscription_NextMsg(&message, subscription_.get(), patience.count());
  if (status == NATS_NO_RESPONDERS) fail("the stream has no leader, or is gone");
  if (status != NATS_OK && status != NATS_TIMEOUT) fail("the connection broke");
  return Message{message};
}

void Connection::publish(natsMsg& message) {
  if (natsConnection_PublishMsg(connection_.get(), &message) != NATS_OK)
    fail("the connection broke");
}

void Connection::publish(const char* subject, std::string_view payload) {
  const int size = static_cast<int>(payload.size());
  if (natsConnection_Publish(connection_.get(), subject, payload.data(), size) != NATS_OK) {
    fail("the connection broke");
  }
}

void Connection::flush() {
  check(natsConnection_FlushTimeout(connection_.get(), request_milliseconds), "reach the server");
}

void Connection::require_open() const {
  if (natsConnection_IsClosed(connection_.get())) fail("the connection broke");
}

bool Connection::was_denied() const {
  const char* said = nullptr;
  return natsConnection_GetLastError(connection_.get(), &said) == NATS_NOT_PERMITTED;
}

void Connection::fail(std::string_view what) const {
  const char* said = nullptr;
  natsConnection_GetLastError(connection_.get(), &said);
  const bool has_said = said != nullptr && *said != '\0';
  throw Exception{Errc::unreachable,
                  has_said ? fmt::format("{} ({})", what, said) : std::string{what}};
}

}  // namespace towpath::nats
