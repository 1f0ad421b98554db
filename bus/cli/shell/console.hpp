#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Everything that is not data goes to stderr through here, from any thread. Text is made printable
// first, since much of it quotes peers and files.

namespace towpath::cli {

/// Writes one line.
void note(std::string_view text);

/// On a terminal, replaces the line that shows progress; empty text removes it.
void show_progress(std::string_view text);

/// What an `errno` value means. For too many open files it names the limit, and the remedy.
[[nodiscard]] std::string system_reason(int number);

/// "1 message", "2 messages".
[[nodiscard]] std::string counted(std::uint64_t count, std::string_view noun);

}  // namespace towpath::cli
