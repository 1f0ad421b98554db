#include "nats/servers.hpp"

#include <stdexcept>

namespace towpath::testing {
namespace {

constexpr std::int64_t patience_milliseconds = 60'000;

void require_nats(natsStatus status) {
  if (status != NATS_OK) throw std::runtime_error{nats_GetLastError(nullptr)};
}

std::string cluster_settings(const std::string& name, const std::string& route) {
  return "server_name: \"" + name + "\"\ncluster { name: test, listen: \"127.0.0.1:-1\"" + route +
         " }\n";
}

}  // namespace

NatsServer::NatsServer(std::string settings, bool has_jetstream)
    : settings_{std::move(settings)}, is_plain_jetstream_{has_jetstream && settings_.empty()} {
  settings_ += "\nlisten: \"127.0.0.1:-1\"\n";
  if (has_jetstream) settings_ += "jetstream { store_dir: \"" + scratch_.path("store") + "\" }\n";
  start();
}

void NatsServer::start() {
  program_ = std::make_unique<Program>(
      std::vector<std::string>{NATS_SERVER, "-c", scratch_.write("server.conf", settings_)});
  url_ = "nats://" + program_->await_err("client connections on ");
  program_->await_err("Server is ready");
  // nats-server 2.9 can lose the reply to a request that comes while it handles its very first.
  if (is_plain_jetstream_) NatsClient{url_}.ask("INFO", "");
}

NatsCluster::NatsCluster() : seed_{cluster_settings("seed", ""), false} {
  const std::string seed = seed_.program().await_err("route connections on ");
  for (const char* name : {"0", "1", "2"}) {
    nodes_[name] =
        std::make_unique<NatsServer>(cluster_settings(name, ", routes: [\"nats://" + seed + "\"]"));
  }
}

std::string NatsCluster::urls() const {
  std::string all;
  for (const auto& [name, node] : nodes_) all += (all.empty() ? "" : ",") + node->url();
  return all;
}

NatsClient::NatsClient(const std::string& urls) {
  if (urls.empty()) throw std::invalid_argument{"no server was given"};
  require_nats(natsConnection_ConnectTo(&connection_, urls.c_str()));
  jsOptions options;
  jsOptions_Init(&options);
  options.Wait = patience_milliseconds;
  require_nats(natsConnection_JetStream(&jetstream_, connection_, &options));
}

NatsClient::~NatsClient() {
  jsCtx_Destroy(jetstream_);
  natsConnection_Destroy(connection_);
}

// A server tells nobody when an election is over, so this asks until it is.
NatsClient::StreamFacts NatsClient::stream(const std::string& name, int current) const {
  const auto end = std::chrono::steady_clock::now() + std::chrono::minutes{3};
  while (std::chrono::steady_clock::now() < end) {
    if (const auto facts = ask_about(name); facts && facts->current >= current) return *facts;
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
  }
  throw std::runtime_error{"the stream " + name + " is missing, or lacks a leader or replicas"};
}

std::optional<NatsClient::StreamFacts> NatsClient::ask_about(const std::string& stream) const {
  jsStreamInfo* info = nullptr;
  jsOptions options;
  jsOptions_Init(&options);
  options.Wait = 5000;
  if (js_GetStreamInfo(&info, jetstream_, stream.c_str(), &options, nullptr) != NATS_OK)
    return std::nullopt;
  const std::unique_ptr<jsStreamInfo, void (*)(jsStreamInfo*)> owned{info, jsStreamInfo_Destroy};
  StreamFacts facts{info->State.Msgs, info->Config->Replicas, ""};
  if (facts.replicas == 1) return facts;
  if (info->Cluster == nullptr || info->Cluster->Leader == nullptr) return std::nullopt;
  facts.leader = info->Cluster->Leader;
  for (int i = 0; i < info->Cluster->ReplicasLen; ++i) {
    facts.current += info->Cluster->Replicas[i]->Current ? 1 : 0;
  }
  return facts;
}

NatsClient::Message NatsClient::message(const std::string& stream, std::uint64_t sequence) const {
  natsMsg* found = nullptr;
  require_nats(js_GetMsg(&found, jetstream_, stream.c_str(), sequence, nullptr, nullptr));
  return {found, natsMsg_Destroy};
}

void NatsClient::publish(const std::string& subject, const std::string& payload,
                         const std::map<std::string, std::string>& headers) const {
  natsMsg* made = nullptr;
  require_nats(natsMsg_Create(&made, subject.c_str(), nullptr, payload.data(),
                              static_cast<int>(payload.size())));
  const Message owned{made, natsMsg_Destroy};
  for (const auto& [name, value] : headers)
    require_nats(natsMsgHeader_Set(made, name.c_str(), value.c_str()));
  // A server shows a new stream before that listens, and tells nobody when it does.
  const auto end =
      std::chrono::steady_clock::now() + std::chrono::milliseconds{patience_milliseconds};
  natsStatus status = NATS_NO_RESPONDERS;
  while (status == NATS_NO_RESPONDERS && std::chrono::steady_clock::now() < end)
    status = js_PublishMsg(nullptr, jetstream_, made, nullptr, nullptr);
  require_nats(status);
}

void NatsClient::ask(const std::string& subject, const std::string& json) const {
  natsMsg* reply = nullptr;
  require_nats(natsConnection_RequestString(&reply, connection_, ("$JS.API." + subject).c_str(),
                                            json.c_str(), patience_milliseconds));
  const Message owned{reply, natsMsg_Destroy};
  const std::string text{natsMsg_GetData(reply),
                         static_cast<std::size_t>(natsMsg_GetDataLength(reply))};
  if (text.find("\"error\"") != text.npos) throw std::runtime_error{text};
}

void NatsClient::answer_one(const std::string& subject, const std::function<void()>& provoke,
                            const std::string& reply) const {
  natsSubscription* made = nullptr;
  require_nats(natsConnection_SubscribeSync(&made, connection_, subject.c_str()));
  const std::unique_ptr<natsSubscription, void (*)(natsSubscription*)> subscription{
      made, natsSubscription_Destroy};
  require_nats(natsConnection_FlushTimeout(connection_, patience_milliseconds));
  provoke();
  natsMsg* request = nullptr;
  require_nats(natsSubscription_NextMsg(&request, made, patience_milliseconds));
  const Message owned{request, natsMsg_Destroy};
  require_nats(natsConnection_PublishString(connection_, natsMsg_GetReply(request), reply.c_str()));
}

}  // namespace towpath::testing
