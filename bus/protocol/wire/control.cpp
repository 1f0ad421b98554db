#include "protocol/wire/control.hpp"

#include "runtime/slots.hpp"

namespace towpath::protocol {

flatbuffers::Offset<flatbuffers::String> ControlWriter::text(std::string_view text) {
  return text.empty() ? 0 : builder_.CreateString(text.data(), text.size());
}

flatbuffers::Offset<flatbuffers::String> ControlWriter::reason(const Error& error) {
  return text(error.message().substr(0, max_reason_bytes));
}

Message ControlWriter::finish() {
  builder_.Finish(wire::CreateControl(builder_, builder_.CreateVector(ops_)));
  Message message{.kind = MessageKind::control,
                  .body = detail::copy_to_slot(finished_bytes(builder_))};
  ops_.clear();
  whole_bytes_ = 0;
  // An opening can be megabytes; what follows it is tiny.
  if (message.body.size() > 16384) {
    builder_.Reset();
    ops_.shrink_to_fit();
  } else {
    builder_.Clear();
  }
  return message;
}

Error error_of(std::uint8_t code, const flatbuffers::String* reason) {
  return {static_cast<Errc>(code), std::string{text_of(reason).substr(0, max_reason_bytes)}};
}

}  // namespace towpath::protocol
