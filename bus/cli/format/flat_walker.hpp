#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

#include "flat_schema.hpp"
#include "json_value.hpp"
#include "number.hpp"

namespace towpath::cli {

enum class Nest { object, array };

/// Walks a FlatBuffer by position, checking every read, so a buffer that it gets through is
/// verified. The library's reflective verifier would refuse the members that a newer union has.
/// Throws `Exception` for one that is damaged.
///
/// `Sink` is told what is there, in order: `open` and `close`, `key` before each field, and `null`,
/// `boolean`, `number`, `text` or `flexbuffer` for a value. It is offered each run of plain numbers
/// whole, and gets them singly if `numbers` returns false. Its `size` is what it has made so far.
template <typename Sink>
class FlatWalker {
 public:
  FlatWalker(Sink& sink, FlatSchema& schema, ByteView buffer)
      : sink_{sink},
        schema_{schema},
        buffer_{buffer},
        limit_{sink.size() + (std::size_t{64} << 20) + 16 * buffer.size()} {}

  void walk_root(const reflection::Object& root) { walk_table(root, follow(0)); }

 private:
  struct Table {
    std::size_t start;
    std::size_t vtable;
    std::size_t vtable_size;
  };
  struct Run {
    std::size_t start;
    std::size_t count;
  };

  [[noreturn]] void fail(Errc code, std::string_view problem) const {
    throw Exception{code,
                    fmt::format("the message is not a readable {}: {}{}{}", name_of(schema_.root()),
                                problem, field_.empty() ? "" : ", at field ", field_)};
  }

  [[nodiscard]] ByteView bytes_at(std::size_t position, std::size_t size) const {
    if (position > buffer_.size() || size > buffer_.size() - position) {
      fail(Errc::corrupt, "an offset leads outside it");
    }
    return buffer_.subspan(position, size);
  }

  [[nodiscard]] std::uint64_t load(std::size_t position, std::size_t size,
                                   bool extend_sign = false) const {
    return load_bits(bytes_at(position, size), extend_sign);
  }

  [[nodiscard]] std::size_t follow(std::size_t position) const {
    const std::uint64_t offset = load(position, 4);
    if (offset == 0) fail(Errc::corrupt, "an offset is zero");
    return position + offset;
  }

  /// The vector or string that the offset at `position` leads to.
  [[nodiscard]] Run run_at(std::size_t position, std::size_t element_size) const {
    const std::size_t start = follow(position);
    const Run run{start + 4, load(start, 4)};
    static_cast<void>(bytes_at(run.start, run.count * element_size));
    return run;
  }

  [[nodiscard]] std::optional<std::size_t> find(const Table& table, std::size_t entry) const {
    const std::size_t offset = entry + 2 <= table.vtable_size ? load(table.vtable + entry, 2) : 0;
    return offset == 0 ? std::nullopt : std::optional{table.start + offset};
  }

  // Offsets may share what they lead to, so a few bytes can stand for endless output.
  void spend() {
    if (sink_.size() + ++steps_ > limit_) {
      fail(Errc::limit_exceeded, "its JSON would pass 64 MiB plus 16 times its size");
    }
  }

  void open(Nest nest) {
    if (++depth_ > max_nesting) fail(Errc::limit_exceeded, "it nests deeper than 256 levels");
    sink_.open(nest);
  }
  void close(Nest nest) {
    --depth_;
    sink_.close(nest);
  }

  void walk_table(const reflection::Object& object, std::size_t start) {
    const std::size_t vtable = start - load(start, 4, true);
    const Table table{start, vtable, load(vtable, 2)};
    open(Nest::object);
    for (const Slot& slot : schema_.layout(object).slots) {
      field_ = slot.name;
      spend();
      const std::optional<std::size_t> position = find(table, slot.field->offset());
      if (!position) {
        walk_absent(slot);
      } else if (slot.element.base == reflection::Union) {
        walk_union(slot, *position, find(table, slot.field->offset() - 2U));
      } else {
        sink_.key(slot);
        slot.is_vector ? walk_vector(slot, *position) : walk_element(slot.element, *position);
      }
    }
    close(Nest::object);
  }

  void walk_absent(const Slot& slot) {
    if (slot.field->required()) fail(Errc::corrupt, "a required field is absent");
    if (slot.is_vector || slot.element.base >= reflection::String) return;
    sink_.key(slot);
    if (slot.field->optional() && !slot.is_tag) {
      sink_.null();
    } else {
      walk_scalar(slot.element, slot.default_bits());
    }
  }

  void walk_vector(const Slot& slot, std::size_t position) {
    const Run run = run_at(position, slot.element.size);
    if (slot.is_flexbuffer) {
      const Status read = sink_.flexbuffer(bytes_at(run.start, run.count), limit_, depth_);
      if (!read) fail(read.code(), read.error().message());
      return;
    }
    if (slot.nested == nullptr || run.count == 0) return walk_run(slot.element, run);
    const ByteView outer = std::exchange(buffer_, bytes_at(run.start, run.count));
    walk_root(*slot.nested);
    buffer_ = outer;
  }

  void walk_run(const Element& element, Run run) {
    const bool is_numbers =
        element.base > reflection::Bool && element.base < reflection::String && !element.names;
    if (is_numbers && sink_.numbers(element, bytes_at(run.start, run.count * element.size))) return;
    open(Nest::array);
    for (std::size_t i = 0; i < run.count; ++i) {
      walk_element(element, run.start + i * element.size);
    }
    close(Nest::array);
  }

  void walk_union(const Slot& slot, std::size_t position, std::optional<std::size_t> tags_at) {
    if (!tags_at) return;
    const Names& members = *slot.element.names;
    if (!slot.is_vector) {
      sink_.key(slot);
      return walk_member(members, *tags_at, position);
    }
    const Run tags = run_at(*tags_at, members.size);
    const Run values = run_at(position, 4);
    if (tags.count != values.count)
      fail(Errc::corrupt, "a union has more or fewer tags than values");
    sink_.key(slot);
    open(Nest::array);
    for (std::size_t i = 0; i < values.count; ++i) {
      spend();
      walk_member(members, tags.start + i * members.size, values.start + i * 4);
    }
    close(Nest::array);
  }

  void walk_member(const Names& members, std::size_t tag_at, std::size_t position) {
    const std::uint64_t tag = load(tag_at, members.size, members.is_signed);
    const auto known = members.values.find(tag);
    if (tag == 0 || known == members.values.end()) {
      sink_.null();
      return;
    }
    const Element element = schema_.member(*known->second);
    walk_element(element, element.is_struct() ? follow(position) : position);
  }

  void walk_element(const Element& element, std::size_t position) {
    spend();
    if (element.is_struct()) {
      walk_struct(*element.object, position);
    } else if (element.base == reflection::Obj) {
      walk_table(*element.object, follow(position));
    } else if (element.base == reflection::String) {
      const Run run = run_at(position, 1);
      sink_.text(as_text(bytes_at(run.start, run.count)));
    } else {
      walk_scalar(element, load(position, element.size, is_signed(element.base)));
    }
  }

  void walk_struct(const reflection::Object& object, std::size_t start) {
    open(Nest::object);
    for (const Slot& slot : schema_.layout(object).slots) {
      sink_.key(slot);
      const std::size_t position = start + slot.field->offset();
      if (slot.array_length > 0) {
        walk_run(slot.element, {position, slot.array_length});
      } else {
        walk_element(slot.element, position);
      }
    }
    close(Nest::object);
  }

  void walk_scalar(const Element& element, std::uint64_t bits) {
    if (element.base == reflection::Bool) {
      sink_.boolean(bits != 0);
    } else if (element.names == nullptr || !walk_names(*element.names, bits)) {
      sink_.number(bits, element.base);
    }
  }

  /// False if the number has no name, or a bit of it has none.
  bool walk_names(const Names& names, std::uint64_t number) {
    std::string text;
    if (const auto exact = names.values.find(number); exact != names.values.end()) {
      text = name_of(*exact->second);
    } else if (names.is_flags) {
      for (std::uint64_t rest = number; rest != 0; rest &= rest - 1) {
        const auto flag = names.values.find(rest & (0 - rest));
        if (flag == names.values.end()) return false;
        text.append(text.empty() ? "" : " ").append(name_of(*flag->second));
      }
    }
    if (text.empty()) return false;
    sink_.text(text);
    return true;
  }

  Sink& sink_;
  FlatSchema& schema_;
  ByteView buffer_;
  std::size_t limit_;
  std::size_t steps_ = 0;
  std::size_t depth_ = 0;
  std::string_view field_;
};

}  // namespace towpath::cli
