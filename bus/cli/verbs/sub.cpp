#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "envelope.hpp"
#include "format/message_text.hpp"
#include "network.hpp"
#include "shell/activity.hpp"
#include "shell/console.hpp"
#include "shell/output.hpp"
#include "times.hpp"

namespace towpath::cli {
namespace {

using RawDelivery = Delivery<SharedBytes>;

/// Prints messages, and settles each once its line has been written.
class LinePrinter {
 public:
  LinePrinter(const SubArguments& arguments, const Output& output)
      : arguments_{arguments},
        output_{output},
        has_envelope_{arguments.is_tap || arguments.headers} {
    // A newline in the text would cut it off from its envelope.
    if (output.is_terminal() || has_envelope_) style_ = TextStyle::printable;
    if (arguments.json) style_ = TextStyle::json;
  }

  /// After a failure, the deliveries whose lines were not written are still unsettled.
  Status print(std::vector<RawDelivery>& deliveries) {
    constexpr std::size_t enough_text = std::size_t{256} << 10;
    for (RawDelivery& delivery : deliveries) {
      add(delivery);
      if (text_.size() < enough_text) continue;
      if (Status written = write(); !written) return written;
    }
    return write();
  }

  [[nodiscard]] std::uint64_t printed() const { return printed_; }
  [[nodiscard]] std::uint64_t rejected() const { return rejected_; }

 private:
  struct KnownType {
    KnownType(const WireType& of, TextStyle style) : type{of}, text{of, style} {}
    WireType type;
    MessageText text;
  };

  void add(RawDelivery& delivery) {
    const MessageInfo info = delivery.info();
    const std::size_t start = text_.size();
    if (has_envelope_) {
      (arguments_.json ? append_json_envelope : append_text_envelope)(text_, info,
                                                                      arguments_.headers);
    }
    if (const Status shown = text_for(info.type()).append(text_, info.payload()); !shown) {
      text_.resize(start);
      ++rejected_;
      last_type_ = nullptr;
      note(fmt::format("cannot print message {} of {}: {}", info.id().sequence, info.topic(),
                       shown.error().message()));
      return delivery.reject(shown.error().message());
    }
    text_ += has_envelope_ && arguments_.json ? "}\n" : "\n";
    line_ends_.emplace_back(&delivery, text_.size());
  }

  MessageText& text_for(const WireType& type) {
    if (&type == last_type_) return *last_text_;
    // Publishers come and go without end, so this forgets their types now and then.
    constexpr std::size_t most_remembered = 256;
    if (texts_.size() > most_remembered) texts_.clear();
    auto known = std::ranges::find(texts_, type, &KnownType::type);
    if (known == texts_.end()) known = texts_.emplace(texts_.begin(), type, style_);
    last_type_ = &type;
    last_text_ = &known->text;
    return *last_text_;
  }

  Status write() {
    last_type_ = nullptr;  // only an unsettled delivery keeps its type at that address
    std::string_view rest = text_;
    Status written = output_.write(rest);
    for (const auto& [delivery, end] : line_ends_) {
      if (end > text_.size() - rest.size()) break;
      delivery->settle();
      ++printed_;
    }
    text_.clear();
    line_ends_.clear();
    return written;
  }

  const SubArguments& arguments_;
  const Output& output_;
  bool has_envelope_;
  TextStyle style_ = TextStyle::verbatim;
  std::list<KnownType> texts_;
  const WireType* last_type_ = nullptr;
  MessageText* last_text_ = nullptr;
  std::string text_;
  std::vector<std::pair<RawDelivery*, std::size_t>> line_ends_;
  std::uint64_t printed_ = 0;
  std::uint64_t rejected_ = 0;
};

Start start_from(const std::optional<std::string>& from) {
  if (!from) return {};
  if (*from == "earliest") return Start::earliest;
  return *from == "now" ? Start::now : Start{parse_time(*from, "--from", "earliest, now")};
}

void note_gaps(const SubscriptionStats& stats) {
  if (const std::uint64_t dropped = stats.dropped - stats.expired; dropped > 0) {
    note(fmt::format("fell behind and missed {}", counted(dropped, "message")));
  }
  if (stats.expired > 0) note(fmt::format("{} expired", counted(stats.expired, "message")));
}

}  // namespace

void sub(const NetworkArguments& network, const SubArguments& arguments,
         const std::stop_token& stop) {
  constexpr std::uint64_t most_at_once = 1024;
  const Output output{stop};
  const SubscriptionOptions options{.group = arguments.group,
                                    .producers = arguments.producers,
                                    .manual_settle = true,
                                    .start = start_from(arguments.from)};
  Bus bus = open_bus(network);
  const auto subscription = from_arguments([&] {
    return arguments.is_tap ? bus.tap<SharedBytes>(arguments.pattern, codecs::raw(), options)
                            : bus.subscribe<SharedBytes>(arguments.pattern, codecs::raw(), options);
  });
  LinePrinter printer{arguments, output};
  Status status;
  bool has_reached_end = false;
  {
    const Activity activity{bus, 0, !output.is_terminal()};
    std::vector<RawDelivery> deliveries;
    while (status && printer.printed() < arguments.count && !stop.stop_requested()) {
      // Whatever is there goes out at once, rather than waiting to fill a batch.
      const std::uint64_t most = std::min(most_at_once, arguments.count - printer.printed());
      deliveries = subscription.receive_batch(most, Duration::zero()).value_or({});
      if (deliveries.empty()) {
        Result<RawDelivery> first = subscription.receive(stop);
        has_reached_end = first.code() == Errc::closed;
        if (!first) break;
        deliveries.push_back(*std::move(first));
      }
      status = printer.print(deliveries);
    }
    // Leaving first sends the unwritten messages back, rather than round for another attempt.
    static_cast<void>(subscription.leave());
  }
  const SubscriptionStats stats = subscription.stats();
  note_gaps(stats);
  if (status.code() == Errc::io_error) status.or_throw();
  if (printer.rejected() > 0) {
    throw Exception{Errc::rejected,
                    fmt::format("could not print {}", counted(printer.rejected(), "message"))};
  }
  if (arguments.is_tap) return;
  subscription.outcome().or_throw();
  // Success at the end of a stream says that this was all of it.
  if (has_reached_end && stats.missed > 0) {
    throw Exception{Errc::undelivered, fmt::format("the stream has ended, but {} of it never came",
                                                   counted(stats.missed, "message"))};
  }
}

}  // namespace towpath::cli
