// The verbs of `towpath store`, except those that print messages or send them.
#include <fmt/format.h>

#include <towpath/bus/store_folder.hpp>

#include "arguments.hpp"
#include "json_object.hpp"
#include "shell/console.hpp"
#include "shell/output.hpp"
#include "text_table.hpp"
#include "times.hpp"

namespace towpath::cli {
namespace {

/// When the first message from `sequence` on was sent; empty if there is none.
std::string time_of_message(const StoreFolder& folder, std::uint64_t sequence) {
  std::string time;
  const auto take = [&](const StoredMessage& message) {
    time = timestamp(message.sent_at);
    return false;
  };
  folder.read({.first = sequence}, take).status().or_throw();
  return time;
}

std::string store_info_json(const StoreInfo& info, const std::string& oldest,
                            const std::string& newest) {
  JsonObject out;
  out.text("topic", info.topic).text("id", fmt::format("{:016x}", info.id));
  out.raw("first", info.first).raw("stored", info.stored).raw("unsynced", info.unsynced);
  oldest.empty() ? out.raw("oldest", "null") : out.text("oldest", oldest);
  newest.empty() ? out.raw("newest", "null") : out.text("newest", newest);
  out.raw("held", info.held).raw("bytes", info.bytes).raw("limit_bytes", info.options.store_bytes);
  out.raw("keep_last", info.options.keep_last).raw("closed", info.was_closed);
  out.list("types", info.types, [](JsonObject& each, const StoreInfo::Type& type) {
    each.raw("first", type.first).text("type", type.type.name).text("layout", to_string(type.type));
  });
  out.list("destinations", info.destinations,
           [](JsonObject& each, const StoreInfo::Destination& one) {
             each.text("name", one.name).raw("is_group", one.is_group);
             each.raw("backlog", one.backlog).raw("dead_letters", one.dead_letters);
           });
  return out.json() + '\n';
}

std::string store_info_text(const StoreInfo& info, const std::string& oldest,
                            const std::string& newest) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) text += fmt::format("{:10}{}\n", name, printable(value));
  };
  add("topic", info.topic + (info.options.keep_last ? ", with last values" : ""));
  add("id", fmt::format("{:016x}", info.id));
  add("state", info.was_closed ? "closed" : "in use, or its publisher has died");
  add("size", fmt::format("{} of {} bytes", info.bytes, info.options.store_bytes));
  add("messages", info.first > info.stored ? fmt::format("none, of {} ever", info.stored)
                                           : fmt::format("{} to {}", info.first, info.stored));
  add("oldest", oldest);
  add("newest", newest);
  if (info.unsynced > 0) add("unsynced", std::to_string(info.unsynced));
  if (info.held > 0) add("held", fmt::format("{}, for a first destination", info.held));

  TextTable destinations{"DESTINATION", "BACKLOG", "DEAD LETTERS"};
  for (const StoreInfo::Destination& each : info.destinations) {
    destinations.add(each.is_group ? "group " + each.name : "a subscription", each.backlog,
                     each.dead_letters);
  }
  TextTable types{"FROM", "TYPE"};
  for (const StoreInfo::Type& each : info.types) types.add(each.first, to_string(each.type));
  return text + destinations.text() + types.text();
}

std::string damage_json(const StoreDamage& damage) {
  JsonObject out;
  out.text("file", damage.file).text("what", damage.what);
  out.list("lost", damage.lost, [](JsonObject& each, const StoreDamage::Span& span) {
    each.raw("first", span.first).raw("last", span.last);
  });
  damage.kept_as.empty() ? out.raw("kept_as", "null") : out.text("kept_as", damage.kept_as);
  return out.json() + '\n';
}

std::string damage_text(const StoreDamage& damage) {
  std::string text = printable(damage.file + ": " + damage.what) + '\n';
  for (const auto& [first, last] : damage.lost) {
    text += first == last ? fmt::format("  lost: {}\n", first)
                          : fmt::format("  lost: {} to {}\n", first, last);
  }
  if (!damage.kept_as.empty()) text += fmt::format("  the original is {}\n", damage.kept_as);
  return text;
}

void print_damage(const StoreArguments& arguments, const std::vector<StoreDamage>& all) {
  std::string text;
  for (const StoreDamage& each : all) text += (arguments.json ? damage_json : damage_text)(each);
  static_cast<void>(Output{}.print(text));
  if (all.empty()) note(fmt::format("{} is whole", arguments.folder));
}

}  // namespace

void store_info(const StoreArguments& arguments, const std::stop_token& stop) {
  const StoreFolder folder{arguments.folder};
  const StoreInfo info = folder.info().value();
  const auto describe = arguments.json ? store_info_json : store_info_text;
  static_cast<void>(Output{stop}.print(
      describe(info, time_of_message(folder, 1), time_of_message(folder, info.stored))));
}

void store_verify(const StoreArguments& arguments) {
  const std::vector<StoreDamage> damage = StoreFolder{arguments.folder}.verify().value();
  print_damage(arguments, damage);
  if (damage.empty()) return;
  throw Exception{Errc::corrupt,
                  fmt::format("{} has damage in {}; `towpath store repair` saves all that is whole",
                              arguments.folder, counted(damage.size(), "file"))};
}

void store_repair(const StoreArguments& arguments) {
  const std::vector<StoreDamage> damage = StoreFolder{arguments.folder}.repair().value();
  print_damage(arguments, damage);
  if (!damage.empty()) note(fmt::format("repaired {}", counted(damage.size(), "file")));
}

void store_redrive(const StoreArguments& arguments) {
  const std::uint64_t count = StoreFolder{arguments.folder}.redrive(arguments.group).value();
  note(fmt::format("redrove {}{}", counted(count, "dead letter"),
                   count == 0 ? "" : "; start the producer, or `towpath store send`"));
}

void store_purge(const StoreArguments& arguments) {
  const std::uint64_t count = StoreFolder{arguments.folder}.purge(arguments.group).value();
  note(fmt::format("purged {}", counted(count, "dead letter")));
}

}  // namespace towpath::cli
