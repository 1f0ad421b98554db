// A stream's items in batches: their bytes, and what a reader makes of bad ones.
#include "protocol/calls/items.hpp"

#include <gtest/gtest.h>

#include "protocol/calls/messages.hpp"

namespace towpath::protocol {
namespace {

using namespace std::string_view_literals;

SharedBytes batch_of(std::initializer_list<std::string_view> items) {
  ItemBatch batch;
  for (const std::string_view item : items) batch.append(as_bytes(item));
  return batch.take();
}

Errc verdict_on(SharedBytes records, std::size_t max_message_bytes) {
  const Message note = note_message({7, 0, NoteHead::Kind::items});
  const Incoming message{note.kind, {note.fixed.data(), note.fixed_size}, std::move(records)};
  return parse_note(message, max_message_bytes).code();
}

TEST(ItemBatches, AreRecordsPaddedToEight) {
  EXPECT_EQ(static_cast<int>(NoteHead::Kind::items), 4);
  EXPECT_EQ(as_text(batch_of({"a", "", "bc"})),
            "\1\0\0\0\0\0\0\0a\0\0\0\0\0\0\0"
            "\0\0\0\0\0\0\0\0"
            "\2\0\0\0\0\0\0\0bc\0\0\0\0\0\0"sv);
}

TEST(ItemBatches, AreReadInOrderAmongSingleItems) {
  ItemQueue queue;
  queue.push_batch(batch_of({"a", "", "bc"}));
  queue.push_back(SharedBytes{std::string{"d"}});
  SharedBytes item;
  queue.pop_into(item);
  queue.push_front(item);
  std::vector<std::string> items;
  while (!queue.is_empty()) {
    queue.pop_into(item);
    items.emplace_back(as_text(item));
  }
  EXPECT_EQ(items, (std::vector<std::string>{"a", "", "bc", "d"}));
}

TEST(ItemBatches, AreRefusedUnlessEveryItemIsWholeAndWithinTheLimit) {
  const SharedBytes records = batch_of({"a", "bc"});
  for (std::size_t size = 0; size <= records.size(); ++size) {
    EXPECT_EQ(verdict_on(records.slice(0, size), 2),
              size == 16 || size == 32 ? Errc::ok : Errc::protocol_error)
        << size;
  }
  EXPECT_EQ(verdict_on(records, 1), Errc::protocol_error);
  EXPECT_EQ(verdict_on(SharedBytes{Bytes(8, std::byte{0xff})}, SIZE_MAX), Errc::protocol_error);
  EXPECT_EQ(verdict_on(SharedBytes{Bytes(max_item_batch_bytes)}, 1), Errc::ok);
  EXPECT_EQ(verdict_on(SharedBytes{Bytes(max_item_batch_bytes + 8)}, 1), Errc::protocol_error);
}

}  // namespace
}  // namespace towpath::protocol
