#pragma once

#include <optional>
#include <towpath/bus/detail/stream_end.hpp>
#include <towpath/codecs/dynamic.hpp>

#include "buffers.hpp"
#include "tables.hpp"
#include "values.hpp"

namespace towpath::python {

/// A value's bytes, good while this and the value are. Destroy it under the GIL.
class Message {
 public:
  Message() = default;
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  [[nodiscard]] const detail::Encoded& encoded() const noexcept { return encoded_; }
  [[nodiscard]] bool is_large() const noexcept { return encoded_.bytes.size() >= large_bytes; }
  /// The bytes in memory that does not depend on the value.
  [[nodiscard]] SharedBytes kept() const {
    return encoded_.shared != nullptr ? shared_ : SharedBytes::copy_of(encoded_.bytes);
  }

 private:
  friend class Codec;

  detail::Encoded encoded_;
  py::object spare_;
  std::unique_ptr<Borrowed> borrowed_;
  Bytes own_;
  SharedBytes shared_;
};

/// Python's values as messages of one type, and back. For use under the GIL.
class Codec {
 public:
  /// `type` need not be trusted. If its layout is not known, its values are bytes. `to_plain` and
  /// `from_plain` turn the user's classes into dicts and lists and back, and may be null.
  explicit Codec(WireType type, py::object to_plain = {}, py::object from_plain = {});

  [[nodiscard]] const WireType& type() const noexcept { return type_; }

  /// Throws `Exception`, naming the member, if `value` does not fit.
  void encode(py::handle value, Message& into);
  /// Throws only what should stop the program, such as `KeyboardInterrupt`.
  [[nodiscard]] Result<py::object> decode(const detail::Received& message);

  /// For each named member, its name and its number's format, or "" if it is something else.
  [[nodiscard]] py::list columns();

 private:
  enum class Form { bytes, text, table, other };

  void encode_bytes(py::handle value, Message& into) const;
  Bytes encode_plain(py::handle value);
  py::object decode_plain(const detail::Received& message);
  Tables& tables();

  WireType type_;
  Form form_ = Form::bytes;
  py::object to_plain_;
  py::object from_plain_;
  std::optional<DynamicCodec> dynamic_;
  ValueReader values_;
  std::optional<Tables> tables_;  // made on first use, so that an unfit schema fails its messages
};

void bind_codec(py::module_& module);

}  // namespace towpath::python
