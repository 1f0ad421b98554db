#include "topic_names.hpp"

namespace towpath::mcap {
namespace {

constexpr std::size_t longest_topic = 255;

/// At most `size` bytes, ending between two characters.
std::string_view cut_to(std::string_view text, std::size_t size) {
  if (text.size() <= size) return text;
  while (size > 1 && (static_cast<unsigned char>(text[size]) & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

std::string valid_name(std::string_view topic) {
  std::string name;
  for (const char c : topic) {
    if (c == '.' && (name.empty() || name.ends_with('.'))) name += '_';
    const bool is_barred =
        static_cast<unsigned char>(c) <= ' ' || c == 0x7F || c == '*' || c == '>';
    name += is_barred ? '_' : c;
  }
  if (name.empty() || name.ends_with('.')) name += '_';
  name.resize(cut_to(name, longest_topic).size());
  if (name.ends_with('.')) name.back() = '_';
  return name;
}

}  // namespace

const std::string& TopicNames::name_for(const std::string& topic,
                                        const std::map<std::uint16_t, Channel>& channels) {
  const auto [entry, is_new] = names_.try_emplace(topic);
  std::string& name = entry->second;
  if (!is_new) return name;
  const std::string wanted = name = valid_name(topic);
  if (name != topic && std::exchange(channels_seen_, channels.size()) != channels.size()) {
    for (const auto& [id, channel] : channels) topics_.insert(channel.topic);
  }
  while (given_.contains(name) || (name != topic && topics_.contains(name))) {
    const std::string suffix = "_" + std::to_string(++last_numbers_[wanted] + 1);
    name = std::string{cut_to(wanted, longest_topic - suffix.size())} + suffix;
  }
  given_.insert(name);
  return name;
}

}  // namespace towpath::mcap
