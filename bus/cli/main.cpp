#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <functional>
#include <towpath/core/error.hpp>

#include "arguments.hpp"
#include "shell/console.hpp"
#include "shell/interrupt.hpp"
#include "verbs/key_files.hpp"

namespace towpath::cli {
namespace {

constexpr int wrong_usage = 2;

/// CLI11's own conversions take "-1" for a huge count, "010" for 8, and "nan" for a rate.
template <typename Number>
CLI::Validator between(Number lowest, Number highest, const std::string& wanted) {
  const auto check = [=](std::string& text) {
    Number value{};
    const char* end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data(), end, value);
    if (parsed.ec != std::errc{} || parsed.ptr != end || !(value >= lowest && value <= highest)) {
      return "expected " + wanted + ", found " + text;
    }
    if (std::is_integral_v<Number>) text = std::to_string(value);
    return std::string{};
  };
  return {check, ""};
}

template <typename Number>
CLI::Option* add_count(CLI::App& verb, const char* name, Number& count, const char* help) {
  return verb.add_option(name, count, help)
      ->type_name("N")
      ->transform(between<std::uint64_t>(0, UINT64_MAX, "a whole number"));
}

template <typename Real>
CLI::Option* add_real(CLI::App& verb, const char* name, Real& value, const char* help) {
  return verb.add_option(name, value, help)
      ->type_name("SECONDS")
      ->check(between(1e-6, 1e9, "a number above zero"));
}

/// Each use takes one value, so that a positional argument may follow it.
CLI::Option* add_repeated(CLI::App& verb, const char* name, std::vector<std::string>& values,
                          const char* what, const char* help) {
  return verb.add_option(name, values, help)->type_name(what)->allow_extra_args(false);
}

/// Given an optional, CLI11 would take an empty argument for none.
CLI::Option* add_text(CLI::App& verb, const char* name, std::optional<std::string>& text,
                      const char* help) {
  return verb.add_option_function<std::string>(
      name, [&text](const std::string& value) { text = value; }, help);
}

/// An unset shell variable must not pass for "no store" or "every group".
CLI::Validator not_empty() {
  return {[](const std::string& text) { return text.empty() ? "it may not be empty" : ""; }, ""};
}

void add_schema_options(CLI::App& verb, SchemaArguments& schema) {
  verb.add_option("--type", schema.type, "The table, if it is not the root_type")
      ->type_name("NAME");
  add_repeated(verb, "-I,--include", schema.include_folders, "FOLDER",
               "Where to look for included schemas");
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "towpath " TOWPATH_VERSION);
    app_.require_subcommand(0, 1);
    add_pub();
    add_sub(false);
    add_sub(true);
    add_call();
    add_info();
    add_forget();
    add_record();
    add_replay();
    add_store();
    add_relay();
    add_bridge();
    add_schema_check();
    add_keygen();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& outcome) {
      return app_.exit(outcome) == 0 ? EXIT_SUCCESS : wrong_usage;
    }
    if (!action_) {
      std::cerr << app_.help();
      return wrong_usage;
    }
    action_();
    return EXIT_SUCCESS;
  }

 private:
  template <typename Arguments>
  using Verb = void (*)(const NetworkArguments&, const Arguments&, const std::stop_token&);

  template <typename Arguments>
  CLI::App& add_networked(const char* name, const char* help, Verb<Arguments> act,
                          const Arguments& arguments, bool prints_data,
                          CLI::App* parent = nullptr) {
    CLI::App& verb = *(parent != nullptr ? *parent : app_).add_subcommand(name, help);
    add_network_options(verb);
    verb.callback([this, act, &arguments, prints_data] {
      if (network_.listen.empty() && network_.connect.empty()) {
        throw CLI::RequiredError{"--listen ADDR or --connect ADDR"};
      }
      action_ = [this, act, &arguments, prints_data] {
        const Interrupt interrupt{prints_data, !network_.secret_key.empty()};
        KeyWatch key_watch;
        NetworkArguments network = network_;
        network.key_watch = &key_watch;
        act(network, arguments, interrupt.token());
      };
    });
    return verb;
  }

  void add_network_options(CLI::App& verb) {
    const std::vector<CLI::Option*> options{
        add_repeated(verb, "-l,--listen", network_.listen, "ADDR",
                     "Listen on tcp://HOST:PORT or ipc://PATH; port 0 picks one"),
        add_repeated(verb, "-c,--connect", network_.connect, "ADDR", "Connect to a listener"),
        verb.add_option("--name", network_.name, "What peers call this process"),
        verb.add_option("--key", network_.secret_key,
                        "This process's secret key; SIGHUP reads all key files again")
            ->type_name("FILE"),
        add_repeated(verb, "--allow", network_.allowed_keys, "FILE",
                     "A public key that may connect, with its rights; or a folder of them")
            ->needs("--key"),
        add_repeated(verb, "--server-key", network_.server_keys, "FILE",
                     "A public key that the listener may have, or a folder of them")
            ->needs("--key"),
        verb.add_flag("--allow-plaintext", network_.allow_plaintext,
                      "Listen beyond this machine without keys")};
    for (CLI::Option* option : options) option->group("Network");
  }

  void add_pub() {
    CLI::App& verb = add_networked("pub", "Send lines or JSON, in the type that a subscriber wants",
                                   pub, pub_, false);
    verb.add_option("TOPIC", pub_.topic, "A dotted name")->required();
    verb.add_option("FILE", pub_.file, "By default stdin");
    verb.add_option("--schema", pub_.schema_file, "Send JSON as FlatBuffers of this schema")
        ->type_name("X.fbs");
    add_schema_options(verb, pub_.schema);
    verb.get_option("--type")->needs("--schema");
    verb.add_flag("--text", pub_.is_text, "Send the lines as strings")->excludes("--schema");
    add_sending_options(verb);
    verb.add_option("--store", pub_.store, "Keep the messages here, and resume a FILE")
        ->type_name("FOLDER")
        ->check(not_empty());
    add_store_limit(verb)->needs("--store");
    verb.add_flag("--keep-last", pub_.keep_last, "A late subscriber gets the last message first");
  }

  CLI::Option* add_store_limit(CLI::App& verb) {
    return add_count(verb, "--store-bytes", pub_.store_bytes,
                     "The store's limit (as before; at first 1 GiB)");
  }

  void add_sending_options(CLI::App& verb) {
    add_count(verb, "--wait-for", pub_.wait_for, "Subscribers to wait for (1)");
    add_real(verb, "--timeout", pub_.timeout, "Give up on consumers that are absent for this long");
    add_repeated(verb, "--require-group", pub_.required_groups, "NAME",
                 "Hold the messages until this group has come (required_groups)");
    add_real(verb, "--group-timeout", pub_.group_timeout,
             "Go on without a group that has had no member for this long");
    verb.add_flag("--finish", pub_.finish, "Send Stop at the end");
  }

  void add_sub(bool is_tap) {
    SubArguments& arguments = is_tap ? tap_ : sub_;
    arguments.is_tap = is_tap;
    CLI::App& verb = is_tap
                         ? add_networked("tap", "Watch messages without affecting their publishers",
                                         sub, tap_, true)
                         : add_networked("sub", "Print one line a message", sub, sub_, true);
    add_subscription_options(verb, arguments.pattern, is_tap ? nullptr : &arguments.group,
                             arguments.producers);
    if (!is_tap) {
      add_text(verb, "--from", arguments.from,
               "earliest, now, a time such as 2026-03-01T09:30:00Z, or an age such as 15m")
          ->type_name("START");
    }
    add_count(verb, "--count", arguments.count, "End after this many messages");
    verb.add_flag("--json", arguments.json, "Print every line as JSON, strings too");
    verb.add_flag("--headers", arguments.headers, "Show each one's id, time sent, key and headers");
  }

  static void add_subscription_options(CLI::App& verb, std::string& pattern, std::string* group,
                                       std::size_t& producers) {
    verb.add_option("PATTERN", pattern, "A topic; * is one segment, a final > the rest")
        ->required();
    if (group != nullptr) {
      verb.add_option("--group", *group, "Share the messages with this group")->type_name("NAME");
    }
    add_count(verb, "--producers", producers, "End when this many have sent Stop (1); 0 for never");
  }

  void add_call() {
    CLI::App& verb = add_networked("call", "Call a method and print its reply", call, call_, false);
    verb.add_option("METHOD", call_.method, "A dotted name")->required();
    add_text(verb, "VALUE", call_.value, "JSON or text; by default stdin");
    add_real(verb, "--timeout", call_.timeout, "Give up waiting for the reply (30)");
  }

  void add_info() {
    CLI::App& verb =
        add_networked("info", "Show a peer's topics, methods and peers", info, info_, true);
    verb.add_flag("--json", info_.json, "One JSON object a peer");
    verb.add_flag("--watch", info_.watch, "Repeat until Ctrl-C");
    verb.add_flag("--prometheus", info_.prometheus, "Prometheus text")
        ->excludes("--json", "--watch");
    add_real(verb, "--interval", info_.interval, "The time over which rates are taken (1)");
    add_real(verb, "--timeout", info_.timeout, "Give up waiting for a peer (10)");
  }

  void add_forget() {
    CLI::App& verb = add_networked(
        "forget", "Have publishers give up a group that is gone for good", forget, forget_, false);
    verb.add_option("PATTERN", forget_.pattern, "A topic; * is one segment, a final > the rest")
        ->required();
    verb.add_option("--group", forget_.group, "The group, whose backlog is dropped")
        ->type_name("NAME")
        ->required();
    add_real(verb, "--timeout", forget_.timeout, "Give up waiting for a peer (10)");
  }

  void add_record() {
    CLI::App& verb =
        add_networked("record", "Write messages to an MCAP file", record, record_, false);
    add_subscription_options(verb, record_.pattern, &record_.group, record_.producers);
    verb.add_option("-o,--output", record_.file, "The file")->type_name("FILE.mcap")->required();
    verb.add_flag("--force", record_.force, "Overwrite the file if it exists");
  }

  void add_replay() {
    CLI::App& verb =
        add_networked("replay", "Publish the messages of an MCAP file", replay, replay_, false);
    verb.add_option("FILE", replay_.file, "A recording, from any MCAP writer")->required();
    add_real(verb, "--rate", replay_.rate, "A multiple of the recorded pace (1)")->type_name("X");
    verb.add_flag("--fast", replay_.fast, "As fast as the subscribers take it")->excludes("--rate");
    add_repeated(verb, "--topic", replay_.topics, "TOPIC", "Only this topic");
    add_count(verb, "--wait-for", replay_.wait_for, "Subscribers that each topic waits for (1)");
    add_real(verb, "--timeout", replay_.timeout,
             "Give up on consumers that are absent for this long");
    verb.add_flag("--lockstep", replay_.lockstep, "Keep the order between topics too");
    verb.add_flag("--finish", replay_.finish, "Send Stop at the end");
    add_count(verb, "--max-record-bytes", replay_.max_record_bytes, "The largest chunk (256 MiB)");
  }

  void add_store() {
    CLI::App* parent = app_.add_subcommand("store", "Look into, mend or serve a publisher's store")
                           ->require_subcommand(1);
    const auto add_folder = [](CLI::App& verb, std::string& folder) {
      verb.add_option("FOLDER", folder, "The store")->required()->check(not_empty());
    };
    const auto add = [&]<typename Act>(const char* name, const char* help, Act act) -> CLI::App& {
      CLI::App& verb = *parent->add_subcommand(name, help);
      add_folder(verb, store_.folder);
      verb.callback([this, act] {
        action_ = [this, act] {
          if constexpr (std::is_invocable_v<Act, StoreArguments>) {
            act(store_);
          } else {
            act(store_, Interrupt{true, false}.token());
          }
        };
      });
      return verb;
    };
    const auto add_json = [&](CLI::App& verb) { verb.add_flag("--json", store_.json, "As JSON"); };
    const auto add_group = [&](CLI::App& verb) -> CLI::App& {
      verb.add_option("--group", store_.group, "Only this group's")
          ->type_name("NAME")
          ->check(not_empty());
      return verb;
    };

    add_json(add("info", "Show what it keeps, and who is behind", store_info));
    CLI::App& dump = add("dump", "Print its messages as JSON", store_dump);
    add_text(dump, "--from", store_.from, "A sequence number, an id, a time or an age")
        ->type_name("FIRST");
    add_text(dump, "--to", store_.to, "The same, inclusive")->type_name("LAST");
    add_text(dump, "--id", store_.id, "Only the message with this id")->type_name("ID");
    add_count(dump, "--count", store_.count, "End after this many messages");
    add_json(add("verify", "Read all of it, and list the damage", store_verify));
    add_json(add("repair", "Save all that is whole", store_repair));
    add_count(add_group(add("dead", "Print its dead letters as JSON", store_dead)), "--count",
              store_.count, "End after this many");
    add_group(add("redrive", "Offer dead letters to their groups again", store_redrive));
    add_group(add("purge", "Delete dead letters", store_purge));

    CLI::App& send = add_networked("send", "Deliver what it owes, in place of its program",
                                   store_send, pub_, false, parent);
    add_folder(send, pub_.store);
    add_sending_options(send);
    add_store_limit(send);
  }

  void add_relay() {
    CLI::App& verb =
        add_networked("relay", "Pass on topics and methods, so that each peer needs one address",
                      relay, relay_, false);
    verb.add_option("--store", relay_.store, "Keep messages here, and settle them once synced")
        ->type_name("FOLDER");
    add_count(verb, "--store-bytes", relay_.store_bytes, "The most for each topic (1 GiB)");
  }

  void add_bridge() {
    CLI::App* bridge = app_.add_subcommand("bridge", "Copy topics to or from NATS JetStream")
                           ->require_subcommand(1);
    CLI::App& to =
        add_networked("to-nats", "Store topics in a stream", to_nats, bridge_, false, bridge);
    add_nats_options(to);
    to.add_option("--group", bridge_.to.group, "Share the work with this group (nats.STREAM)")
        ->type_name("NAME");
    add_count(to, "--producers", bridge_.to.producers,
              "End when this many have sent Stop; by default never");

    CLI::App& from = add_networked("from-nats", "Publish the messages of a stream", from_nats,
                                   bridge_, false, bridge);
    add_nats_options(from);
    from.add_option("--consumer", bridge_.from.consumer,
                    "The durable consumer that keeps the place")
        ->type_name("NAME");
    add_repeated(from, "--require-group", bridge_.from.required_groups, "NAME",
                 "Hold the messages until this group has come (required_groups)");
    from.add_flag("--text", bridge_.is_text, "What other NATS clients wrote is strings, not bytes");
  }

  void add_nats_options(CLI::App& verb) {
    NatsOptions& nats = bridge_.nats;
    verb.add_option("PATTERN", bridge_.pattern, "A topic; * is one segment, a final > the rest")
        ->required();
    const auto add_file = [&](const char* name, std::filesystem::path& file, const char* help) {
      return verb
          .add_option_function<std::string>(
              name, [&file](const std::string& text) { file = text; }, help)
          ->type_name("FILE");
    };
    const std::vector<CLI::Option*> options{
        add_repeated(verb, "--nats", nats.servers, "URL",
                     "A server, as nats://HOST:PORT or tls://HOST:PORT")
            ->delimiter(',')
            ->required(),
        verb.add_option("--stream", nats.stream, "The stream, which is created if missing")
            ->type_name("NAME")
            ->required(),
        verb.add_option("--prefix", nats.prefix, "What subjects have before the topic")
            ->type_name("NAME"),
        add_count(verb, "--replicas", nats.replicas,
                  "For a new stream (3 in a cluster, or else 1)"),
        verb.add_option("--nats-user", nats.user, "A user's name")->envname("NATS_USER"),
        verb.add_option("--nats-password", nats.password, "Its password")->envname("NATS_PASSWORD"),
        verb.add_option("--nats-token", nats.token, "A token")->envname("NATS_TOKEN"),
        add_file("--nats-creds", nats.credentials, "A .creds file"),
        add_file("--tls-ca", nats.tls_ca, "The authorities to trust, if not the system's"),
        add_file("--tls-cert", nats.tls_certificate, "This client's certificate"),
        add_file("--tls-key", nats.tls_key, "Its key")};
    for (CLI::Option* option : options) option->group("NATS");
  }

  void add_schema_check() {
    CLI::App& verb =
        *app_.add_subcommand("schema", "Work with FlatBuffers schemas")
             ->require_subcommand(1)
             ->add_subcommand("check", "Check that each of two versions reads the other");
    verb.add_option("OLD", check_.old_file, "The deployed .fbs file")->required();
    verb.add_option("NEW", check_.new_file, "The changed one")->required();
    add_schema_options(verb, check_.schema);
    verb.callback([this] { action_ = [this] { schema_check(check_); }; });
  }

  void add_keygen() {
    CLI::App& verb = *app_.add_subcommand("keygen", "Write a key pair");
    verb.add_option("NAME", key_name_, "The files' name, without an ending")->required();
    verb.callback([this] { action_ = [this] { keygen(key_name_); }; });
  }

  CLI::App app_{"See and drive a live Towpath bus.", "towpath"};
  std::function<void()> action_;
  NetworkArguments network_;
  PubArguments pub_;
  SubArguments sub_;
  SubArguments tap_;
  CallArguments call_;
  InfoArguments info_;
  ForgetArguments forget_;
  RecordArguments record_;
  ReplayArguments replay_;
  StoreArguments store_;
  RelayArguments relay_;
  BridgeArguments bridge_;
  SchemaCheckArguments check_;
  std::string key_name_;
};

}  // namespace
}  // namespace towpath::cli

int main(int argc, char** argv) {
  try {
    return towpath::cli::CommandLine{}.run(argc, argv);
  } catch (const towpath::cli::UsageError& mistake) {
    towpath::cli::note(std::string{"towpath: "} + mistake.what());
    return towpath::cli::wrong_usage;
  } catch (const std::exception& failure) {
    towpath::cli::note(std::string{"towpath: "} + failure.what());
    return EXIT_FAILURE;
  }
}
