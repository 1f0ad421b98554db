#include "channel_type.hpp"

#include <algorithm>
#include <charconv>
#include <towpath/codecs/schema.hpp>
#include <vector>

namespace towpath::mcap {
namespace {

constexpr const char* name_key = "towpath.type";
constexpr const char* shape_key = "towpath.shape";
constexpr const char* description_key = "towpath.description";

constexpr std::string_view sequence_header = "mcap.sequence";
constexpr std::string_view publish_time_header = "mcap.publish_time";
constexpr std::string_view metadata_header = "mcap.metadata";

// A foreign type's description is this mark and then words: the encoding, 1 or 0 for whether there
// is a schema, its name, encoding and data, and the metadata's names and values.
constexpr std::string_view foreign_mark = "mcap:";
constexpr std::size_t words_before_metadata = 5;

/// A space, then `word` in printable ASCII, with %XX for any other byte.
void append_word(std::string& out, std::string_view word) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  out += ' ';
  for (const char c : word) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte > ' ' && byte < 0x7F && c != '%') {
      out += c;
    } else {
      out.append({'%', digits[byte >> 4], digits[byte & 0xF]});
    }
  }
}

/// A peer may have written `text`, so any text gives some words.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (std::size_t at = text.find(' '); at < text.size(); ++at) {
    const std::string_view digits = text.substr(at + 1, 2);
    unsigned char byte = 0;
    if (text[at] == ' ') {
      words.emplace_back();
    } else if (text[at] == '%' && digits.size() == 2 &&
               std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end()) {
      words.back() += static_cast<char>(byte);
      at += digits.size();
    } else {
      words.back() += text[at];
    }
  }
  return words;
}

std::map<std::string, std::string> pairs_of(std::span<const std::string> words) {
  std::map<std::string, std::string> pairs;
  for (std::size_t i = 0; i + 1 < words.size(); i += 2) pairs[words[i]] = words[i + 1];
  return pairs;
}

std::string foreign_description(const Channel& channel, const Schema* schema) {
  std::string text{foreign_mark};
  append_word(text, channel.encoding);
  append_word(text, schema != nullptr ? "1" : "0");
  const Schema none;
  const Schema& given = schema != nullptr ? *schema : none;
  append_word(text, given.name);
  append_word(text, given.encoding);
  append_word(text, given.data);
  return text + metadata_text(channel);
}

std::vector<std::string> foreign_words(const WireType& type) {
  std::vector<std::string> words = words_of(type.description);
  words.resize(std::max(words.size(), words_before_metadata));
  return words;
}

/// Removes the last header if it has this name.
std::optional<std::string> take_header(Headers& headers, std::string_view name) {
  if (headers.user.empty() || headers.user.back().first != name) return std::nullopt;
  std::string value = std::move(headers.user.back().second);
  headers.user.pop_back();
  return value;
}

template <typename T>
std::optional<T> take_number(Headers& headers, std::string_view name) {
  const std::string text = take_header(headers, name).value_or("");
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} ? std::optional{number} : std::nullopt;
}

}  // namespace

bool is_foreign(const WireType& type) { return type.description.starts_with(foreign_mark); }

std::string metadata_text(const Channel& channel) {
  std::string text;
  for (const auto& [name, value] : channel.metadata) {
    append_word(text, name);
    append_word(text, value);
  }
  return text;
}

std::optional<Schema> schema_for(const WireType& type) {
  if (is_foreign(type)) {
    const std::vector<std::string> words = foreign_words(type);
    if (words[1] != "1") return std::nullopt;
    return Schema{words[2], words[3], words[4]};
  }
  if (type.schema.empty()) return std::nullopt;
  return Schema{type.name, "flatbuffer", std::string{as_text(type.schema.view())}};
}

Channel channel_for(const std::string& topic, const WireType& type,
                    const std::optional<std::string>& metadata) {
  if (is_foreign(type)) {
    const std::vector<std::string> words = foreign_words(type);
    return {topic, words[0], 0,
            metadata ? pairs_of(words_of(*metadata))
                     : pairs_of(std::span{words}.subspan(words_before_metadata))};
  }
  const char* encoding = "towpath";
  if (type.shape == "string") encoding = "text";
  if (type.shape == "flatbuffer" && !type.schema.empty()) encoding = "flatbuffer";
  Channel channel{topic, encoding, 0, {{name_key, type.name}, {shape_key, type.shape}}};
  if (!type.description.empty()) channel.metadata[description_key] = type.description;
  return channel;
}

WireType type_of(const Channel& channel, const Schema* schema) {
  const bool has_flat_schema = schema != nullptr && schema->encoding == "flatbuffer";
  if (channel.metadata.contains(name_key) && channel.metadata.contains(shape_key)) {
    const auto description = channel.metadata.find(description_key);
    return {channel.metadata.at(name_key), channel.metadata.at(shape_key),
            has_flat_schema ? SharedBytes::copy_of(as_bytes(schema->data)) : SharedBytes{},
            description == channel.metadata.end() ? "" : description->second};
  }
  WireType type{schema != nullptr ? schema->name : "bytes",
                "bytes",
                {},
                foreign_description(channel, schema)};
  if (channel.encoding == "flatbuffer" && has_flat_schema) {
    // In MCAP the schema's name says which table the messages are, whatever its root_type.
    type.shape = "flatbuffer";
    type.schema = detail::rerooted(as_bytes(schema->data), schema->name).value();
  } else if (channel.encoding == "json" || channel.encoding == "text") {
    type.name = type.shape = "string";
  }
  return type;
}

void add_origin(Message& message, const std::optional<std::string>& metadata) {
  auto& headers = message.headers.user;
  headers.emplace_back(sequence_header, std::to_string(message.sequence));
  headers.emplace_back(publish_time_header,
                       std::to_string(message.publish_time.value_or(message.time)));
  if (metadata) headers.emplace_back(metadata_header, *metadata);
}

std::optional<std::string> take_origin(Message& message) {
  std::optional<std::string> metadata = take_header(message.headers, metadata_header);
  message.publish_time = take_number<std::uint64_t>(message.headers, publish_time_header);
  message.sequence =
      take_number<std::uint32_t>(message.headers, sequence_header).value_or(message.sequence);
  return metadata;
}

}  // namespace towpath::mcap
