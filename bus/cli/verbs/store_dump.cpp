// `store dump` and `store dead`: a store's messages as lines of JSON.
#include <fmt/format.h>

#include <charconv>
#include <list>
#include <towpath/bus/store_folder.hpp>

#include "arguments.hpp"
#include "envelope.hpp"
#include "format/message_text.hpp"
#include "format/text.hpp"
#include "shell/console.hpp"
#include "shell/output.hpp"
#include "times.hpp"

namespace towpath::cli {
namespace {

std::optional<std::uint64_t> whole_number(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return parsed.ec == std::errc{} && parsed.ptr == end ? std::optional{number} : std::nullopt;
}

std::optional<MessageId> parse_id(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon != 16) return std::nullopt;
  const auto publisher = whole_number(text.substr(0, colon), 16);
  const auto sequence = whole_number(text.substr(colon + 1));
  return publisher && sequence ? std::optional{MessageId{*publisher, *sequence}} : std::nullopt;
}

void set_bound(const StoreArguments& arguments, const char* option,
               const std::optional<std::string>& text, std::uint64_t& sequence,
               std::optional<std::chrono::system_clock::time_point>& time) {
  if (!text) return;
  if (const std::optional<std::uint64_t> number = whole_number(*text)) {
    sequence = *number;
  } else if (const std::optional<MessageId> id = parse_id(*text)) {
    if (id->publisher != StoreFolder{arguments.folder}.info().value().id) {
      throw UsageError{
          fmt::format("{}: {} is not one of this store's own ids; --id finds one that "
                      "was passed on",
                      option, *text)};
    }
    sequence = id->sequence;
  } else {
    time = parse_time(*text, option, "a sequence number, an id");
  }
}

/// Each message in the type that it was written in. One that does not decode is shown as hex.
class StoredPrinter {
 public:
  StoredPrinter(std::uint64_t most, const std::stop_token& stop)
      : most_{most}, stop_{stop}, output_{stop} {}

  /// `more` is further members, each followed by a comma. Returns whether to go on.
  bool print(const StoredMessage& message, std::string_view more = {}) {
    constexpr std::size_t enough_text = std::size_t{256} << 10;
    if (printed_ == most_) return false;
    fmt::format_to(std::back_inserter(text_), R"({{"sequence":{},"id":"{}","sent":"{}",{})",
                   message.sequence, id_text(message.id), timestamp(message.sent_at), more);
    append_json_headers(text_, message.headers);
    append_json_string(text_ += R"("type":)", message.type->name);
    const std::size_t before_value = text_.size();
    text_ += R"(,"value":)";
    if (const Status shown = text_for(*message.type).append(text_, message.payload); !shown) {
      text_.resize(before_value);
      append_json_string(text_ += R"(,"error":)", shown.error().message());
      append_hex(text_ += R"(,"hex":")", message.payload);
      text_ += '"';
      ++undecoded_;
    }
    text_ += "}\n";
    return ++printed_ < most_ && !stop_.stop_requested() && (text_.size() < enough_text || write());
  }

  /// Writes the rest, and then throws for what went wrong.
  void finish(const Status& read) {
    write();
    read.or_throw();
    if (undecoded_ > 0) note(fmt::format("could not decode {}", counted(undecoded_, "message")));
  }

  [[nodiscard]] std::uint64_t printed() const { return printed_; }

 private:
  struct TypeText {
    explicit TypeText(const WireType& of) : type{of}, text{of, TextStyle::json} {}
    WireType type;
    MessageText text;
  };

  bool write() { return output_.print(std::exchange(text_, {})); }

  MessageText& text_for(const WireType& type) {
    const auto known = std::ranges::find(texts_, type, &TypeText::type);
    return (known != texts_.end() ? *known : texts_.emplace_front(type)).text;
  }

  std::uint64_t most_;
  std::stop_token stop_;
  Output output_;
  std::list<TypeText> texts_;
  std::string text_;
  std::uint64_t printed_ = 0;
  std::uint64_t undecoded_ = 0;
};

}  // namespace

void store_dump(const StoreArguments& arguments, const std::stop_token& stop) {
  StoreSelection selection;
  set_bound(arguments, "--from", arguments.from, selection.first, selection.since);
  set_bound(arguments, "--to", arguments.to, selection.last, selection.until);
  const StoreFolder folder{arguments.folder};
  const std::optional<MessageId> id = arguments.id ? parse_id(*arguments.id) : std::nullopt;
  if (arguments.id && !id) {
    throw UsageError{"--id: expected an id such as 5f0c1a9e77d2b340:41, found " + *arguments.id};
  }
  const StoreInfo info = folder.info().value();
  if (id && id->publisher == info.id) {
    // One that was passed on from this store into itself comes later, and is not looked for.
    selection.first = std::max(selection.first, id->sequence);
    selection.last = std::min(selection.last, id->sequence);
  }
  if (arguments.from && !selection.since && selection.first < info.first && info.first > 1) {
    note(fmt::format("the oldest message that the store keeps is {}", info.first));
  }

  StoredPrinter printer{arguments.count, stop};
  const Result<StoreGaps> gaps = folder.read(selection, [&](const StoredMessage& message) {
    return id && message.id != *id ? !stop.stop_requested() : printer.print(message);
  });
  printer.finish(gaps.status());
  if (gaps->removed > 0) {
    note(fmt::format("the publisher removed {} meanwhile", counted(gaps->removed, "message")));
  }
  if (gaps->lost > 0) {
    note(fmt::format("a repair found {} of these lost", counted(gaps->lost, "message")));
  }
  if (id && printer.printed() == 0 && arguments.count > 0 && !stop.stop_requested()) {
    throw Exception{Errc::not_found, "the store has no message " + *arguments.id};
  }
}

void store_dead(const StoreArguments& arguments, const std::stop_token& stop) {
  StoredPrinter printer{arguments.count, stop};
  const auto print = [&](const DeadLetter& letter) {
    std::string more = R"("group":)";
    append_json_string(more, letter.group);
    more += fmt::format(R"(,"code":"{}","reason":)", to_string(letter.reason.code()));
    append_json_string(more, letter.reason.message());
    return printer.print(letter.message, more + ',');
  };
  printer.finish(StoreFolder{arguments.folder}.read_dead_letters(arguments.group, print));
}

}  // namespace towpath::cli
