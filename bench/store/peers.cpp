#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <memory>
#include <stdexcept>

#include "cli/process.hpp"
#include "contenders.hpp"

#ifdef REDIS_SERVER
#include <hiredis/hiredis.h>
#endif
#ifdef NATS_SERVER
#include "nats/servers.hpp"
#endif

namespace bench {
namespace {

constexpr unsigned rows_at_once = 1000;

void insist(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{what};
}

class SyncedFile {
 public:
  SyncedFile() = default;
  ~SyncedFile() { ::close(descriptor_); }
  SyncedFile(const SyncedFile&) = delete;
  SyncedFile& operator=(const SyncedFile&) = delete;

  void append(const std::string& bytes) const {
    insist(::write(descriptor_, bytes.data(), bytes.size()) == std::ssize(bytes), "write failed");
    insist(::fdatasync(descriptor_) == 0, "fdatasync failed");
  }

 private:
  towpath::testing::Scratch scratch_;
  int descriptor_ = ::open(scratch_.path("file").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
};

double through_appends(std::size_t size) {
  const SyncedFile file;
  const std::string piece(std::size_t{256} << 10, 'x');
  const auto append = [&] {
    file.append(piece);
    return piece.size() / size;
  };
  return messages_a_second(append, [](std::uint64_t) {});
}

double through_sqlite(std::size_t size, bool consumes) {
  const towpath::testing::Scratch scratch;
  sqlite3* database = nullptr;
  insist(sqlite3_open(scratch.path("outbox").c_str(), &database) == SQLITE_OK, "cannot open");
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> closer{database, sqlite3_close};
  const auto run = [&](const char* sql) {
    const int code = sqlite3_exec(database, sql, nullptr, nullptr, nullptr);
    insist(code == SQLITE_OK, sqlite3_errmsg(database));
  };
  const auto prepare = [&](const char* sql) {
    sqlite3_stmt* statement = nullptr;
    insist(sqlite3_prepare_v2(database, sql, -1, &statement, nullptr) == SQLITE_OK, sql);
    return std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>{statement, sqlite3_finalize};
  };
  run("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=OFF;"
      "CREATE TABLE outbox(id INTEGER PRIMARY KEY, body BLOB)");
  const auto insert = prepare("INSERT INTO outbox(body) VALUES (?)");
  const auto select = prepare("SELECT body FROM outbox ORDER BY id");
  const std::string payload(size, 'x');
  sqlite3_bind_blob(insert.get(), 1, payload.data(), static_cast<int>(size), nullptr);

  const auto commit = [&] {
    run("BEGIN");
    for (unsigned i = 0; i < rows_at_once; ++i) {
      insist(sqlite3_step(insert.get()) == SQLITE_DONE, "cannot insert");
      sqlite3_reset(insert.get());
    }
    run("COMMIT");
    if (!consumes) return rows_at_once;
    while (sqlite3_step(select.get()) == SQLITE_ROW) {
      const auto* body = static_cast<const char*>(sqlite3_column_blob(select.get(), 0));
      insist(std::string_view{body, size} == payload, "a row has changed");
    }
    sqlite3_reset(select.get());
    run("DELETE FROM outbox WHERE id > 0");
    return rows_at_once;
  };
  return messages_a_second(commit, [](std::uint64_t) {});
}

#ifdef REDIS_SERVER
double through_redis(std::size_t size) {
  const towpath::testing::Scratch scratch;
  const std::string socket = scratch.path("socket");
  towpath::testing::Program server{
      {REDIS_SERVER, "--port", "0", "--unixsocket", socket, "--dir", scratch.path(""), "--save", "",
       "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-percentage", "0"}};
  server.await_out("eady to accept connections");
  const std::unique_ptr<redisContext, void (*)(redisContext*)> redis{
      redisConnectUnix(socket.c_str()), redisFree};
  insist(redis && redis->err == 0, "cannot connect to Redis");
  const std::string payload(size, 'x');
  const auto pipeline = [&] {
    for (unsigned i = 0; i < rows_at_once; ++i) {
      redisAppendCommand(redis.get(), "XADD bench * body %b", payload.data(), payload.size());
    }
    for (unsigned i = 0; i < rows_at_once; ++i) {
      void* reply = nullptr;
      insist(redisGetReply(redis.get(), &reply) == REDIS_OK &&
                 static_cast<redisReply*>(reply)->type == REDIS_REPLY_STRING,
             "XADD failed");
      freeReplyObject(reply);
    }
    return rows_at_once;
  };
  return messages_a_second(pipeline, [](std::uint64_t) {});
}
#endif

#ifdef NATS_SERVER
double through_jetstream(std::size_t size) {
  const towpath::testing::NatsServer server;
  const towpath::testing::NatsClient client{server.url()};
  client.ask("STREAM.CREATE.BENCH", R"({"name":"BENCH","subjects":["bench"],"storage":"file"})");
  const auto check = [](natsStatus status) {
    insist(status == NATS_OK, natsStatus_GetText(status));
  };
  natsConnection* connection = nullptr;
  check(natsConnection_ConnectTo(&connection, server.url().c_str()));
  jsOptions options;
  jsOptions_Init(&options);
  options.PublishAsync.MaxPending = 4096;
  options.PublishAsync.StallWait = 60'000;
  jsCtx* jetstream = nullptr;
  check(natsConnection_JetStream(&jetstream, connection, &options));

  const std::string payload(size, 'x');
  const auto publish = [&] {
    for (unsigned i = 0; i < rows_at_once; ++i) {
      check(js_PublishAsync(jetstream, "bench", payload.data(), static_cast<int>(size), nullptr));
    }
    return rows_at_once;
  };
  std::uint64_t published = 0;
  const double rate = messages_a_second(publish, [&](std::uint64_t count) {
    check(js_PublishAsyncComplete(jetstream, nullptr));
    published = count;
  });
  jsCtx_Destroy(jetstream);
  natsConnection_Destroy(connection);
  insist(client.stream("BENCH").messages == published, "messages are missing");
  return rate;
}
#endif

}  // namespace

std::vector<Side> store_peers(std::size_t size) {
  std::vector<Side> peers{
      {"plain appends", [=] { return through_appends(size); }},
      {"SQLite, inserts", [=] { return through_sqlite(size, false); }},
      {"SQLite, reads and deletes", [=] { return through_sqlite(size, true); }}};
#ifdef REDIS_SERVER
  peers.push_back({"Redis Streams", [=] { return through_redis(size); }});
#endif
#ifdef NATS_SERVER
  peers.push_back({"JetStream, no sync", [=] { return through_jetstream(size); }});
#endif
  return peers;
}

double lone_write_and_sync() {
  const SyncedFile file;
  const std::string payload(64, 'x');
  std::vector<double> times(500);
  for (double& time : times) {
    const StoreClock::time_point start = StoreClock::now();
    file.append(payload);
    time = seconds_since(start) * 1e6;
  }
  return quantile(times, 0.5);
}

}  // namespace bench
