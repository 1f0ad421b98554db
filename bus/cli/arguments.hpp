#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <towpath/interop/nats.hpp>
#include <vector>

// What the command line says, and the verbs that act on it. A verb throws `Exception` to fail.

namespace towpath::cli {

/// The command line is at fault, rather than the files or the peers that it names.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class KeyWatch;

struct NetworkArguments {
  std::vector<std::string> listen;
  std::vector<std::string> connect;
  std::string name;
  std::string secret_key;
  std::vector<std::string> allowed_keys;
  std::vector<std::string> server_keys;
  bool allow_plaintext = false;
  /// Outlives the verb. `open_bus` starts it.
  KeyWatch* key_watch = nullptr;
};

struct SchemaArguments {
  std::string type;
  std::vector<std::string> include_folders;
};

struct PubArguments {
  std::string topic;
  std::string file = "-";
  std::string schema_file;
  SchemaArguments schema;
  bool is_text = false;
  std::size_t wait_for = 1;
  std::vector<std::string> required_groups;
  std::optional<double> timeout;
  std::optional<double> group_timeout;
  bool finish = false;
  std::string store;
  std::optional<std::uint64_t> store_bytes;
  bool keep_last = false;
};

struct SubArguments {
  std::string pattern;
  std::string group;
  std::uint64_t count = UINT64_MAX;
  std::size_t producers = 1;
  std::optional<std::string> from;
  bool json = false;
  bool headers = false;
  bool is_tap = false;
};

struct CallArguments {
  std::string method;
  std::optional<std::string> value;
  double timeout = 30;
};

struct InfoArguments {
  bool json = false;
  bool prometheus = false;
  bool watch = false;
  double interval = 1;
  double timeout = 10;
};

struct ForgetArguments {
  std::string pattern;
  std::string group;
  double timeout = 10;
};

struct RecordArguments {
  std::string pattern;
  std::string file;
  std::string group;
  std::size_t producers = 1;
  bool force = false;
};

struct ReplayArguments {
  std::string file;
  std::vector<std::string> topics;
  double rate = 1;
  std::size_t wait_for = 1;
  std::optional<double> timeout;
  std::size_t max_record_bytes = std::size_t{256} << 20;
  bool fast = false;
  bool lockstep = false;
  bool finish = false;
};

struct StoreArguments {
  std::string folder;
  std::string group;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> id;
  std::uint64_t count = UINT64_MAX;
  bool json = false;
};

struct RelayArguments {
  std::string store;
  std::uint64_t store_bytes = std::uint64_t{1} << 30;
};

struct BridgeArguments {
  std::string pattern;
  NatsOptions nats;
  ToNatsOptions to;
  FromNatsOptions from;
  bool is_text = false;
};

struct SchemaCheckArguments {
  std::string old_file;
  std::string new_file;
  SchemaArguments schema;
};

// `stop` is requested at Ctrl-C, or when nobody reads the output any more.
void pub(const NetworkArguments& network, const PubArguments& arguments,
         const std::stop_token& interrupt);
void sub(const NetworkArguments& network, const SubArguments& arguments,
         const std::stop_token& stop);
void call(const NetworkArguments& network, const CallArguments& arguments,
          const std::stop_token& stop);
void info(const NetworkArguments& network, const InfoArguments& arguments,
          const std::stop_token& stop);
void forget(const NetworkArguments& network, const ForgetArguments& arguments,
            const std::stop_token& stop);
void record(const NetworkArguments& network, const RecordArguments& arguments,
            const std::stop_token& stop);
void replay(const NetworkArguments& network, const ReplayArguments& arguments,
            const std::stop_token& stop);
void relay(const NetworkArguments& network, const RelayArguments& arguments,
           const std::stop_token& stop);
void to_nats(const NetworkArguments& network, const BridgeArguments& arguments,
             const std::stop_token& stop);
void from_nats(const NetworkArguments& network, const BridgeArguments& arguments,
               const std::stop_token& stop);
void store_send(const NetworkArguments& network, const PubArguments& arguments,
                const std::stop_token& interrupt);
void store_info(const StoreArguments& arguments, const std::stop_token& stop);
void store_dump(const StoreArguments& arguments, const std::stop_token& stop);
void store_dead(const StoreArguments& arguments, const std::stop_token& stop);
// Ctrl-C ends these at once, which a store survives as it does any crash.
void store_verify(const StoreArguments& arguments);
void store_repair(const StoreArguments& arguments);
void store_redrive(const StoreArguments& arguments);
void store_purge(const StoreArguments& arguments);
void schema_check(const SchemaCheckArguments& arguments);
void keygen(const std::string& name);

}  // namespace towpath::cli
