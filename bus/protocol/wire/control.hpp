#pragma once

#include <flatbuffers/flatbuffers.h>

#include <string>
#include <string_view>
#include <towpath/core/result.hpp>
#include <vector>

#include "control_generated.h"
#include "protocol/wire/frame.hpp"
#include "protocol/wire/limits.hpp"

// Reading and writing the FlatBuffers tables of schemas/control.fbs.

namespace towpath::protocol {

/// Gathers operations into one control message, which the peer applies as one step.
class ControlWriter {
 public:
  [[nodiscard]] flatbuffers::FlatBufferBuilder& builder() noexcept { return builder_; }

  template <typename Table>
  void add(flatbuffers::Offset<Table> table) {
    ops_.push_back(wire::CreateOp(builder_, wire::BodyTraits<Table>::enum_value, table.Union()));
    whole_bytes_ = builder_.GetSize();
  }
  /// Empty text is left out.
  [[nodiscard]] flatbuffers::Offset<flatbuffers::String> text(std::string_view text);
  /// An error's message, cut to the limit.
  [[nodiscard]] flatbuffers::Offset<flatbuffers::String> reason(const Error& error);

  [[nodiscard]] bool is_empty() const noexcept { return ops_.empty(); }
  /// It should be finished before it nears the limit, and no operation is half written.
  [[nodiscard]] bool is_full() const noexcept {
    return whole_bytes_ >= max_control_bytes / 4 && whole_bytes_ == builder_.GetSize();
  }
  /// Leaves the writer empty.
  [[nodiscard]] Message finish();

 private:
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<flatbuffers::Offset<wire::Op>> ops_;
  std::size_t whole_bytes_ = 0;
};

[[nodiscard]] inline ByteView finished_bytes(const flatbuffers::FlatBufferBuilder& builder) {
  return std::as_bytes(std::span{builder.GetBufferPointer(), builder.GetSize()});
}

/// The root of `bytes`, which are aligned to 8; null unless they are a sound `Table`.
template <typename Table>
[[nodiscard]] const Table* verified_root(ByteView bytes) {
  if (bytes.size() < 8 || bytes.size() > max_control_bytes) return nullptr;
  const auto* data = reinterpret_cast<const std::uint8_t*>(bytes.data());
  // An honest buffer has no more tables than words, so the work is linear in its size.
  flatbuffers::Verifier verifier{data, bytes.size(), 16,
                                 static_cast<flatbuffers::uoffset_t>(bytes.size() / 4)};
  return verifier.VerifyBuffer<Table>(nullptr) ? flatbuffers::GetRoot<Table>(data) : nullptr;
}

/// Absent text is empty.
[[nodiscard]] inline std::string_view text_of(const flatbuffers::String* text) noexcept {
  return text == nullptr ? std::string_view{} : std::string_view{text->c_str(), text->size()};
}

[[nodiscard]] inline ByteView bytes_of(const flatbuffers::Vector<std::uint8_t>* bytes) noexcept {
  return bytes == nullptr ? ByteView{} : std::as_bytes(std::span{bytes->data(), bytes->size()});
}

/// An error as a peer gave it, its reason cut to the limit.
[[nodiscard]] Error error_of(std::uint8_t code, const flatbuffers::String* reason);

}  // namespace towpath::protocol
