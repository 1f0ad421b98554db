#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "format/text.hpp"

namespace towpath::cli {

class JsonObject {
 public:
  JsonObject& text(std::string_view key, std::string_view value) {
    append_json_string(raw(key, "").members_, value);
    return *this;
  }
  /// `value` prints as JSON: a number, a boolean, or text that is JSON already.
  template <typename T>
  JsonObject& raw(std::string_view key, const T& value) {
    members_ += fmt::format("{}\"{}\":{}", members_.empty() ? "" : ",", key, value);
    return *this;
  }
  /// `describe(object, item)` fills the object of each item.
  template <typename Item, typename Describe>
  JsonObject& list(std::string_view key, const std::vector<Item>& items, Describe describe) {
    std::vector<std::string> objects;
    for (const Item& item : items) {
      JsonObject object;
      describe(object, item);
      objects.push_back(object.json());
    }
    return raw(key, fmt::format("[{}]", fmt::join(objects, ",")));
  }

  [[nodiscard]] std::string json() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

}  // namespace towpath::cli
