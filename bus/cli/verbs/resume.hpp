#pragma once

#include <towpath/bus/bus.hpp>

#include "arguments.hpp"
#include "format/message_text.hpp"
#include "shell/lines.hpp"

// How `pub --store` goes on in a file where it stopped. A note in the store's folder has the number
// and the hash of the file's first messages. It is synced before any of those is sent, so it always
// covers all that the store has.

namespace towpath::cli {

using RawPublisher = Publisher<SharedBytes, decltype(codecs::raw())>;

/// The text of the next message. Where that can itself be an array, JSON has one on each line.
Result<std::string_view> next_text(Lines& lines, MessageText::Form form);

/// False for stdin or a pipe, whose messages are simply added. Throws if that would mix them with
/// a file's. `stored` is how many messages the store has taken.
[[nodiscard]] bool is_resumable(const PubArguments& arguments, std::uint64_t stored);

class ResumedFile {
 public:
  /// Passes over the `stored` messages that the store has. Throws if they were of another file.
  /// The store must be open, and `lines` and `text` must outlive this.
  ResumedFile(const PubArguments& arguments, std::uint64_t stored, Lines& lines, MessageText& text);

  /// Sends the rest. Where the input is at fault, it first sends all before that.
  Status send(const RawPublisher& publisher, const std::stop_token& stop);

 private:
  /// Reads a message, and adds it to the count and the hash. With `keeps`, also to the queue.
  Status take(bool keeps);
  void save_note() const;

  std::string folder_;
  std::string file_;
  Lines& lines_;
  MessageText& text_;
  std::uint64_t count_ = 0;
  std::uint64_t hash_ = 0;
  /// Messages that are read and not yet sent, and where each ends.
  Bytes queue_;
  std::vector<std::size_t> ends_;
};

}  // namespace towpath::cli
