#pragma once

#include <flatbuffers/reflection_generated.h>

#include <string_view>
#include <towpath/core/bytes.hpp>
#include <towpath/core/result.hpp>

namespace towpath::schema {

/// An aligned copy of a binary schema whose offsets all stay inside it. What they lead to may
/// still be nonsense.
class Verified {
 public:
  [[nodiscard]] static Result<Verified> from(ByteView bytes);

  const reflection::Schema* operator->() const { return reflection::GetSchema(bytes_.data()); }
  [[nodiscard]] const SharedBytes& bytes() const { return bytes_; }

 private:
  explicit Verified(SharedBytes bytes) : bytes_{std::move(bytes)} {}

  SharedBytes bytes_;
};

/// Empty for an absent string.
[[nodiscard]] inline std::string_view text_of(const flatbuffers::String* text) {
  return text == nullptr ? std::string_view{} : std::string_view{text->c_str(), text->size()};
}

}  // namespace towpath::schema
