#include "resume.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <towpath/codecs/detail/checksum.hpp>

#include "shell/console.hpp"

namespace towpath::cli {
namespace {

/// Each piece costs a sync of the note.
constexpr std::size_t resume_piece_bytes = std::size_t{4} << 20;

struct ResumeNote {
  std::uint64_t count = 0;
  std::uint64_t hash = 0;
  std::string file = {};
};

std::string note_path(const std::string& folder) { return std::filesystem::path{folder} / ".pub"; }

std::optional<ResumeNote> read_resume_note(const std::string& folder) {
  if (!std::filesystem::exists(note_path(folder))) return std::nullopt;
  std::ifstream in{note_path(folder)};
  ResumeNote note;
  if (in >> note.count >> note.hash >> std::ws && std::getline(in, note.file)) return note;
  throw Exception{Errc::corrupt,
                  fmt::format("cannot read {}, which says where in its file pub stopped; "
                              "`towpath store send` still sends what the store has",
                              note_path(folder))};
}

[[noreturn]] void cannot_write_note(const std::string& path, int number) {
  throw Exception{Errc::io_error, fmt::format("cannot write {}: {}", path, system_reason(number))};
}

void sync_path(const std::string& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const int number = descriptor < 0 || ::fsync(descriptor) != 0 ? errno : 0;
  if (descriptor >= 0) ::close(descriptor);
  if (number != 0) cannot_write_note(path, number);
}

Exception other_input(const PubArguments& arguments, const std::string& why) {
  return {Errc::invalid_argument,
          fmt::format("the store {} {}; nothing was added, so give this input a new folder",
                      arguments.store, why)};
}

}  // namespace

Result<std::string_view> next_text(Lines& lines, MessageText::Form form) {
  if (form == MessageText::Form::objects) return lines.next_json();
  for (;;) {
    Result<std::string_view> line = lines.next();
    if (!line || form != MessageText::Form::json) return line;
    if (line->find_first_not_of(" \t\r") != std::string_view::npos) return line;
  }
}

bool is_resumable(const PubArguments& arguments, std::uint64_t stored) {
  if (arguments.file != "-" && std::filesystem::is_regular_file(arguments.file)) return true;
  if (stored == 0) std::filesystem::remove(note_path(arguments.store));
  if (const std::optional<ResumeNote> note = read_resume_note(arguments.store)) {
    throw other_input(arguments, fmt::format("is of the file {}", note->file));
  }
  return false;
}

ResumedFile::ResumedFile(const PubArguments& arguments, std::uint64_t stored, Lines& lines,
                         MessageText& text)
    : folder_{arguments.store},
      file_{std::filesystem::absolute(arguments.file)},
      lines_{lines},
      text_{text} {
  if (stored == 0) return;
  const std::optional<ResumeNote> before = read_resume_note(folder_);
  if (!before || before->count < stored) {
    throw other_input(arguments, "has messages that pub did not take from a file");
  }
  Status taken;
  while (taken && count_ < before->count) taken = take(count_ >= stored);
  if (taken.code() == Errc::cancelled) throw Exception{Errc::cancelled, "interrupted"};
  if (taken.code() == Errc::io_error) {
    throw Exception{taken.code(), lines_.place() + ": " + taken.error().message()};
  }
  if (!taken || hash_ != before->hash) {
    throw other_input(arguments,
                      fmt::format("was filled from {}, and {} is not the same file: it does not "
                                  "start with the {} read then",
                                  before->file, arguments.file, counted(before->count, "message")));
  }
  note(fmt::format("resuming {} after {}", arguments.file, counted(stored, "message")));
}

Status ResumedFile::take(bool keeps) {
  const Result<std::string_view> line = next_text(lines_, text_.form());
  if (!line) return line.status();
  if (keeps) {
    const Result<ByteView> message = text_.parse(*line);
    if (!message) return message.status();
    // Were it left to `send` to refuse, the note would have it, and the file could not be mended.
    static const std::size_t limit = BusOptions{}.max_message_bytes;
    if (message->size() > limit) {
      return Error{Errc::limit_exceeded, fmt::format("the message is over {} bytes", limit)};
    }
    queue_.insert(queue_.end(), message->begin(), message->end());
    ends_.push_back(queue_.size());
  }
  ++count_;
  hash_ = detail::xxh3(as_bytes(*line), hash_);
  return {};
}

void ResumedFile::save_note() const {
  const std::string path = note_path(folder_);
  const std::string unfinished = path + ".new";
  std::ofstream out{unfinished};
  out << count_ << ' ' << hash_ << ' ' << file_ << '\n';
  out.close();
  if (!out) cannot_write_note(unfinished, errno);
  sync_path(unfinished);
  if (std::rename(unfinished.c_str(), path.c_str()) != 0) cannot_write_note(path, errno);
  sync_path(folder_);
}

Status ResumedFile::send(const RawPublisher& publisher, const std::stop_token& stop) {
  const Wait wait{stop};
  Status taken;
  while (taken) {
    const std::uint64_t noted = count_;
    while (taken && queue_.size() + sizeof(std::size_t) * ends_.size() < resume_piece_bytes) {
      taken = take(true);
    }
    if (count_ > noted) save_note();
    std::size_t start = 0;
    for (const std::size_t end : ends_) {
      Status sent = publisher.send(ByteView{queue_}.subspan(start, end - start), wait);
      if (!sent) return sent;
      start = end;
    }
    queue_.clear();
    ends_.clear();
  }
  return taken.code() == Errc::closed ? Status{} : taken;
}

}  // namespace towpath::cli
